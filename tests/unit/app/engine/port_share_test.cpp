#include "app/engine/port_share.hpp"

#include "tests/unit/app/names/support.hpp"

namespace vpn::app {
namespace {

using platform::Fd;

/// The other server is the test, at its second address.
struct SharedPort : test::NameServers {
    Fd web = test::bound_socket("127.0.0.1:8443", SOCK_STREAM);
    ShareLimits limits{.silence = 1h};
    std::vector<Buffer> tunnelled;
    std::map<Endpoint, Endpoint> notes;
    std::optional<PortShare> share;

    void start() {
        share.emplace(
            io, std::vector{closed_port, test::endpoint_of("127.0.0.1:8443")},
            [this](const Endpoint& source, const std::optional<Endpoint>& caller) {
                caller ? void(notes[source] = *caller) : void(notes.erase(source));
            },
            limits);
        share->add_listener(test::bound_socket("[::]:443", SOCK_STREAM),
                            [this](Fd, const Endpoint&, Bytes start) { tunnelled.push_back(to_buffer(start)); });
    }
    /// Sends the bytes one at a time.
    Fd call(Bytes opening, std::string_view port = "127.0.0.1:443") {
        Fd caller = test::connected_socket(port);
        for (const std::uint8_t byte : opening) {
            ::send(caller.get(), &byte, 1, MSG_NOSIGNAL);
            run_for(2ms);
        }
        return caller;
    }
    Fd accept() {
        await(web);
        return Fd{::accept(web.get(), nullptr, nullptr)};
    }
    Buffer read_to_end(const Fd& socket) {
        Buffer all;
        for (;;) {
            await(socket);
            const Buffer piece = test::receive(socket.get());
            if (piece.empty()) return all;
            Writer{all}.bytes(piece);
        }
    }
};

}  // namespace

TEST_SUITE("port-share" * doctest::skip(test::lacks_network_privilege())) {
    TEST_CASE_FIXTURE(SharedPort, "only a client's reset goes to the tunnel, and all else arrives whole") {
        start();
        const std::vector<Buffer> resets{{0, 14, 0x38}, {1, 0x61, 0x50}};
        for (const Buffer& reset : resets) call(reset);
        run_until([&] { return tunnelled == resets; });

        for (const Buffer& other : std::vector<Buffer>{{0x16, 3, 1, 2, 0},
                                                       {'G'},
                                                       {0},
                                                       {0, 14},
                                                       {0, 13, 0x38},
                                                       {0, 14, 0x39, 1},
                                                       {0, 14, 0x40},
                                                       {5, 0, 0x38}}) {
            const Fd caller = call(other);
            ::shutdown(caller.get(), SHUT_WR);
            Fd server = accept();
            CHECK(read_to_end(server) == other);
            CHECK(notes.begin()->second == platform::local_endpoint(caller.get()));
            ::send(server.get(), "ok", 2, 0);
            server = {};
            CHECK(text_of(read_to_end(caller)) == "ok");
            CHECK(notes.empty());
        }
        CHECK(tunnelled == resets);
    }

    TEST_CASE_FIXTURE(SharedPort, "an answer arrives although the server has stopped listening") {
        start();
        const Fd caller = call(bytes_of("PUT"));
        Fd server = accept();
        await(server);
        const Buffer answer = test::numbered_bytes(40000);
        ::send(server.get(), answer.data(), answer.size(), 0);
        server = {};  // with bytes unread, so it is a reset
        ::send(caller.get(), "more", 4, 0);
        CHECK((read_to_end(caller) == answer));
    }

    TEST_CASE_FIXTURE(SharedPort, "a silent caller is passed on, and an idle relay ends") {
        limits.silence = 20ms;
        limits.idle = 50ms;
        start();
        const Fd caller = call({});
        const Fd server = accept();
        CHECK(read_to_end(caller).empty());
        CHECK(read_to_end(server).empty());
    }

    TEST_CASE_FIXTURE(SharedPort, "undecided callers are bounded, and do not make the loop spin") {
        limits.undecided.total = 2;
        start();
        const std::array callers{call(Buffer{0}), call(Buffer{0}), call(Buffer{0})};
        CHECK(read_to_end(callers[0]).empty());
        CHECK(run_for(20ms) < 10);
        CHECK(stays_quiet(callers[1]));
    }

    TEST_CASE_FIXTURE(SharedPort, "relays are bounded for each sender and in all, and keep no client out") {
        limits.relays = 3;
        limits.relays_per_sender = 2;
        start();
        std::vector<Fd> open;
        for (const auto& [port, admitted] : {std::pair{"127.0.0.1:443", 2}, {"[::1]:443", 1}}) {
            for (int count = 0; count < admitted; ++count) {
                open.push_back(call(bytes_of("G"), port));
                open.push_back(accept());
            }
            CHECK(read_to_end(call(bytes_of("G"), port)).empty());
        }
        CHECK(stays_quiet(web));
        call(Buffer{0, 14, 0x38});
        run_until([&] { return !tunnelled.empty(); });
        CHECK(notes.size() == 3);
        share.reset();
        CHECK(notes.empty());
    }

    TEST_CASE_FIXTURE(SharedPort, "a server that is down is named, and its caller let go") {
        test::LoggedLines logged;
        web = {};
        start();
        CHECK(read_to_end(call(bytes_of("G"))).empty());
        CHECK(logged.count("port-share cannot connect") == 1);
    }
}

}  // namespace vpn::app
