#include "app/engine/tcp_relay.hpp"

#include "tests/unit/app/names/support.hpp"

using namespace vpn;
using namespace vpn::app;
using namespace vpn::test;
using platform::Fd;

namespace {

struct RelayedCalls : NameServers {
    Fd front = bound_socket("127.0.0.1:53", SOCK_STREAM);
    Fd first_tcp = bound_socket("127.0.1.1:53", SOCK_STREAM);
    Fd second_tcp = bound_socket("[::1]:53", SOCK_STREAM);
    Duration patience = 1h;
    Duration idle = 1h;
    std::optional<TcpRelay> relay;

    /// The caller's end of a connection that is given to the relay.
    Fd dial() {
        shrink_relay_buffers(front.get());
        Fd caller = connected_socket("127.0.0.1:53");
        const auto open_socket = [](Family family) {
            return Fd{::socket(platform::address_family(family), SOCK_STREAM | SOCK_NONBLOCK, 0)};
        };
        relay.emplace(io, Fd{::accept4(front.get(), nullptr, nullptr, SOCK_NONBLOCK)}, servers, open_socket, patience,
                      idle, [this] { relay.reset(); });
        return caller;
    }
    Fd accept(const Fd& listener) {
        await(listener);
        return Fd{::accept(listener.get(), nullptr, nullptr)};
    }
    void check_passes(const Fd& from, const Fd& to) {
        REQUIRE(::send(from.get(), "bytes", 5, MSG_NOSIGNAL) == 5);
        await(to);
        CHECK(text_of(receive(to.get())) == "bytes");
    }
    void check_ends(const Fd& socket) {
        await(socket);
        CHECK(receive(socket.get()).empty());
    }
};

}  // namespace

TEST_SUITE("relaying TCP" * doctest::skip(lacks_network_privilege())) {
    TEST_CASE_FIXTURE(RelayedCalls, "a connection is relayed both ways, and either end may finish first") {
        Fd early = dial();
        Fd late = accept(first_tcp);
        SUBCASE("the client") {}
        SUBCASE("the server") {
            std::swap(early, late);
        }
        check_passes(early, late);
        ::shutdown(early.get(), SHUT_WR);
        check_ends(late);
        CHECK(run_for(20ms) < 10);
        check_passes(late, early);
        late = {};
        check_ends(early);
        run_until([&] { return !relay; });
    }

    TEST_CASE_FIXTURE(RelayedCalls, "a reset at one end of a relay closes the other") {
        Fd caller = dial();
        const Fd server = accept(first_tcp);
        const linger reset{1, 0};
        ::setsockopt(caller.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        caller = {};
        check_ends(server);
    }

    TEST_CASE_FIXTURE(RelayedCalls, "a client that does not read holds the server back, and loses nothing") {
        const Fd caller = dial();
        const Fd server = accept(first_tcp);
        shrink_relay_buffers(server.get());
        const Buffer data = numbered_bytes(1 << 20);
        Bytes rest{data};
        const auto send_more = [&] {
            const ssize_t sent = ::send(server.get(), rest.data(), rest.size(), MSG_DONTWAIT);
            if (sent > 0) rest = rest.subspan(static_cast<std::size_t>(sent));
            return sent > 0;
        };
        while (send_more()) run_for(20ms);
        CHECK_FALSE(rest.empty());
        CHECK(run_for(20ms) < 50);
        Buffer received;
        run_until([&] {
            send_more();
            while (readable(caller.get(), 0)) Writer{received}.bytes(receive(caller.get()));
            return received.size() >= data.size();
        });
        CHECK((received == data));
    }

    TEST_CASE_FIXTURE(RelayedCalls, "a connection passes over a server that it cannot reach") {
        Fd backlog;
        SUBCASE("a closed port") {
            servers[0] = closed_port;
        }
        SUBCASE("no route") {
            servers[0] = no_route;
        }
        SUBCASE("silence") {
            ::listen(first_tcp.get(), 0);
            backlog = connected_socket("127.0.1.1:53");
            patience = 20ms;
        }
        const Fd caller = dial();
        check_passes(caller, accept(second_tcp));
    }

    TEST_CASE_FIXTURE(RelayedCalls, "a connection that no server accepts is closed") {
        servers = {closed_port};
        check_ends(dial());
    }

    TEST_CASE_FIXTURE(RelayedCalls, "a relay lasts while bytes move, and is closed when idle") {
        idle = 300ms;
        const Fd caller = dial();
        const Fd server = accept(first_tcp);
        for (int count = 0; count < 10; ++count) {
            check_passes(caller, server);
            run_for(40ms);
        }
        check_ends(caller);
        check_ends(server);
    }
}
