#include "app/ops/line_server.hpp"
#include "core/base/format.hpp"

#include <doctest/doctest.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <asio/io_context.hpp>

#include "platform/clock.hpp"

namespace vpn::app {
namespace {

/// Echoes each line, but "stay" lifts the time limit and "big" is answered with more than a socket holds.
class EchoDialogue final : public Dialogue {
public:
    static constexpr std::size_t big = std::size_t{4} << 20;

    EchoDialogue(Caller& caller, std::vector<Caller*>& callers, int& lines)
        : caller_{caller}, callers_{callers}, lines_{lines} {
        callers_.push_back(&caller_);
    }
    ~EchoDialogue() override { std::erase(callers_, &caller_); }

    void handle_line(std::string_view line) override {
        ++lines_;
        if (line == "stay") caller_.allow_to_stay();
        caller_.send(line == "big" ? std::string(big, 'x') : fmt::format("<{}>", line));
        if (line == "bye") caller_.hang_up();
    }

private:
    Caller& caller_;
    std::vector<Caller*>& callers_;
    int& lines_;
};

struct EchoService {
    void start(LineLimits limits, LineServer::Gate gate = {}) {
        platform::Fd listener{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)};
        // With only its family given, the socket gets a fresh abstract name.
        REQUIRE(::bind(listener.get(), address_pointer(), sizeof(sa_family_t)) == 0);
        REQUIRE(::getsockname(listener.get(), address_pointer(), &address_size) == 0);
        REQUIRE(::listen(listener.get(), 16) == 0);
        server.emplace(
            io, std::move(listener),
            [this](Caller& caller) { return std::make_unique<EchoDialogue>(caller, callers, lines); }, std::move(gate),
            limits);
    }

    platform::Fd call(std::string_view text) {
        platform::Fd socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)};
        REQUIRE(::connect(socket.get(), address_pointer(), address_size) == 0);
        say(socket, text);
        return socket;
    }

    static void say(const platform::Fd& socket, std::string_view text) {
        REQUIRE(::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL) == static_cast<ssize_t>(text.size()));
    }

    void run_until(const std::function<bool()>& done) {
        const Instant deadline = platform::now() + 30s;
        while (!done() && platform::now() < deadline) io.run_one_for(1ms);
        REQUIRE(platform::now() < deadline);
    }

    /// Up to `size` bytes, or less if the server hangs up first.
    std::string hear(const platform::Fd& socket, std::size_t size = SIZE_MAX) {
        std::string heard;
        std::string chunk(std::size_t{1} << 18, '\0');
        run_until([&] {
            const ssize_t count = ::recv(socket.get(), chunk.data(), std::min(chunk.size(), size - heard.size()), 0);
            if (count > 0) heard.append(chunk, 0, count);
            return heard.size() == size || count == 0 || (count < 0 && errno != EAGAIN);
        });
        return heard;
    }

    sockaddr* address_pointer() { return reinterpret_cast<sockaddr*>(&address); }

    asio::io_context io;
    sockaddr_un address{AF_UNIX};
    socklen_t address_size = sizeof address;
    std::vector<Caller*> callers;
    int lines = 0;
    std::optional<LineServer> server;
};

constexpr Duration unreached_patience = 1h;

}  // namespace

TEST_CASE_FIXTURE(EchoService, "lines are handled in order however they arrive, and none after a hang-up") {
    start({.patience = unreached_patience});
    const platform::Fd socket = call("a\r\nb\nsp");
    CHECK(hear(socket, 6) == "<a><b>");
    say(socket, "lit\nbye\nlate\n");
    CHECK(hear(socket) == "<split><bye>");
}

TEST_CASE_FIXTURE(EchoService, "a caller that has stopped sending still gets all its replies") {
    start({.patience = unreached_patience});
    const platform::Fd socket = call("big\nz\n");
    ::shutdown(socket.get(), SHUT_WR);
    CHECK(hear(socket).size() == EchoDialogue::big + 3);
}

TEST_CASE_FIXTURE(EchoService, "the lines of a caller that has already left are handled") {
    start({.patience = unreached_patience});
    call("a\nb\nc\n");
    run_until([&] { return lines == 3 && callers.empty(); });
}

TEST_CASE_FIXTURE(EchoService, "a line over the limit ends the connection, finished or not") {
    start({.line_length = 4, .patience = unreached_patience});
    CHECK(hear(call("1234\n12345\n")) == "<1234>");
    CHECK(hear(call("12345")).empty());
}

TEST_CASE_FIXTURE(EchoService, "a caller that does not read gets no further line handled, and stalls nobody") {
    start({.patience = unreached_patience});
    const platform::Fd stalled = call("big\nbig\nbig\n");
    CHECK(hear(call("a\nb\nc\nbye\n")) == "<a><b><c><bye>");
    CHECK(lines == 5);
}

TEST_CASE_FIXTURE(EchoService, "a caller that falls behind on notices is dropped") {
    start({.backlog = 1000, .patience = unreached_patience});
    const platform::Fd stalled = call("stay\nbig\n");
    run_until([&] { return lines == 2; });
    callers.at(0)->send(std::string(900, 'n'));
    io.poll();
    REQUIRE(callers.size() == 1);
    for (int notice = 0; notice < 2; ++notice) callers.at(0)->send(std::string(900, 'n'));
    run_until([&] { return callers.empty(); });
}

TEST_CASE_FIXTURE(EchoService, "time runs out for a visitor and for a stalled reader, but not for an idle guest") {
    start({.patience = 300ms});
    const platform::Fd guest = call("stay\n");
    const platform::Fd stalled = call("stay\nbig\n");
    const platform::Fd visitor = call("");
    CHECK(hear(visitor).empty());
    run_until([&] { return callers.size() == 1; });
    say(guest, "bye\n");
    CHECK(hear(guest) == "<stay><bye>");
}

TEST_CASE_FIXTURE(EchoService, "a full server lets its oldest visitor go, and refuses when it has only guests") {
    start({.callers = 2, .patience = unreached_patience});
    const platform::Fd first = call("stay\n");
    CHECK(hear(first, 6) == "<stay>");
    const platform::Fd visitor = call("");
    const platform::Fd second = call("stay\n");
    CHECK(hear(second, 6) == "<stay>");
    CHECK(hear(visitor).empty());
    CHECK(hear(call("a\n")).empty());
    CHECK(callers.size() == 2);
}

TEST_CASE_FIXTURE(EchoService, "a caller that the gate refuses is never heard") {
    start({}, [](int) { return false; });
    CHECK(hear(call("a\n")).empty());
    CHECK(lines == 0);
}

}  // namespace vpn::app
