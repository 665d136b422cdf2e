#include "app/names/name_forwarder.hpp"

#include <fcntl.h>

#include <set>

#include "core/base/error.hpp"
#include "tests/unit/app/names/support.hpp"

using namespace vpn;
using namespace vpn::app;
using namespace vpn::test;
using platform::Fd;

namespace {

struct ForwardedNames : NameServers {
    static constexpr std::string_view address = "127.0.0.1:53";
    Fd first_tcp = bound_socket("127.0.1.1:53", SOCK_STREAM);
    Fd second_tcp = bound_socket("[::1]:53", SOCK_STREAM);
    Fd client = bound_socket("127.0.2.1:0");
    NameLimits limits{.patience = endless_patience, .idle = 1h, .refresh = 1h};
    int lists_asked_for = 0;
    bool helper_fails = false;
    NameForwarder::Consult consult;
    std::optional<NameForwarder> forwarder;

    void start() {
        const auto upstream = [this] {
            ++lists_asked_for;
            if (helper_fails) throw Error{"the helper is gone", ""};
            return servers;
        };
        const auto find_client = [](const IpAddress& asker) { return asker.octets[2]; };
        forwarder.emplace(io, bound_socket(address, SOCK_DGRAM | SOCK_NONBLOCK), bound_socket(address, SOCK_STREAM),
                          upstream, find_client, limits, consult);
    }
    static void ask(const Fd& from, const Buffer& query = dns_query()) { send_to(from.get(), address, query); }
    void check_answered_by(const Fd& server) {
        answer(server, take(server));
        CHECK(take(client).data == dns_response(dns_query()));
    }
    void check_servfail() { CHECK(take(client).data == dns_response(dns_query(), 2)); }

    static Fd dial(std::string_view from = "127.0.2.1:0") {
        Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
        const platform::SocketAddress local{endpoint_of(from)};
        const platform::SocketAddress remote{endpoint_of(address)};
        REQUIRE(::bind(socket.get(), local.get(), local.size()) == 0);
        REQUIRE(::connect(socket.get(), remote.get(), remote.size()) == 0);
        return socket;
    }
    Fd accept(const Fd& listener) {
        await(listener);
        return Fd{::accept(listener.get(), nullptr, nullptr)};
    }
    Buffer take_framed(const Fd& socket) {
        FramedMessage partial;
        std::optional<Buffer> whole;
        ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
        run_until([&] { return !partial.read_from(socket) || (whole = partial.take()); });
        return whole.value_or(Buffer{});
    }
    /// Asks on the connection, and answers as the first server.
    void check_served(const Fd& line) {
        REQUIRE(send_framed(line, dns_query()));
        const Fd upstream = accept(first_tcp);
        REQUIRE(send_framed(upstream, dns_response(take_framed(upstream))));
        CHECK(take_framed(line) == dns_response(dns_query()));
    }
    void check_ends(const Fd& socket) {
        await(socket);
        CHECK(receive(socket.get()).empty());
    }
};

/// Its directory answers the query with id 1 itself, and has id 2 passed to the second server.
struct DirectedNames : ForwardedNames {
    DirectedNames() {
        consult = [this](Bytes query, const IpAddress& /*asker*/) -> Directory::Outcome {
            if (load16(query.data()) == 1) return dns_response(to_buffer(query), 3);
            return load16(query.data()) == 2 ? Directory::Upstream{servers[1]} : Directory::Upstream{};
        };
    }
};

}  // namespace

TEST_SUITE("forwarding names" * doctest::skip(lacks_network_privilege())) {
    TEST_CASE_FIXTURE(ForwardedNames,
                      "each query goes out with a port and an id of its own, and returns with the client's") {
        start();
        std::vector<Datagram> queries;
        std::set<std::uint16_t> ports;
        std::set<std::uint16_t> ids;
        for (int count = 0; count < 4; ++count) {
            ask(client);
            queries.push_back(take(first));
            ports.insert(queries.back().from.port);
            ids.insert(load16(queries.back().data.data()));
        }
        CHECK(ports.size() == 4);
        CHECK(ids.size() > 1);
        for (const Datagram& query : queries) {
            answer(first, query, 3);
            CHECK(take(client).data == dns_response(dns_query(), 3));
        }
        CHECK(stays_quiet(second));
        CHECK(lists_asked_for == 1);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "runts, responses and oversized queries are neither forwarded nor answered") {
        start();
        for (const Buffer& bad : {Buffer{}, Buffer(11), dns_response(dns_query()), Buffer(4097)}) ask(client, bad);
        CHECK(stays_quiet(first));
        CHECK(stays_quiet(client));
        ask(client, Buffer(4096));
        CHECK(take(first).data.size() == 4096);
    }

    TEST_CASE_FIXTURE(ForwardedNames,
                      "only a response with the right id from the right server is passed back, and whole") {
        start();
        ask(client);
        const Datagram query = take(first);
        Buffer right = dns_response(query.data);
        Buffer wrong_id = right;
        wrong_id[1] ^= 1;
        for (const Buffer& bad : {Buffer{}, to_buffer(Bytes{right}.first(11)), wrong_id, query.data}) {
            send_to(first.get(), query.from.to_string(), bad);
        }
        answer(bound_socket("127.0.1.9:53"), query);
        CHECK(stays_quiet(client));
        right.resize(60000);
        send_to(first.get(), query.from.to_string(), right);
        CHECK(take(client).data.size() == 60000);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "a query passes over a closed port, a missing route and the forwarder itself") {
        servers = {closed_port, no_route, endpoint_of(address), servers[1]};
        limits.queries = 1;
        start();
        ask(client);
        check_answered_by(second);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "silence leads to the next server, and the last one may be slow") {
        limits.patience.each = 10ms;
        start();
        ask(client);
        take(first);
        CHECK(stays_quiet(client));
        CHECK(stays_quiet(client));
        check_answered_by(second);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "a refusal leads to the next server, and the last one's is passed back") {
        start();
        ask(client);
        answer(first, take(first), 5);
        answer(second, take(second), 5);
        CHECK(take(client).data == dns_response(dns_query(), 5));
    }

    TEST_CASE_FIXTURE(ForwardedNames, "a query that no server answers gets SERVFAIL, and its name is not logged") {
        LoggedLines logged;
        SUBCASE("no servers") {
            servers.clear();
        }
        SUBCASE("a closed port") {
            servers = {closed_port};
        }
        SUBCASE("no list") {
            helper_fails = true;
        }
        SUBCASE("the time is up before the second") {
            limits.patience.in_all = 20ms;
        }
        start();
        ask(client);
        check_servfail();
        CHECK(stays_quiet(second));
        CHECK(logged.count("secret") == 0);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "waiting queries are limited for each client and in all") {
        limits.queries = 3;
        limits.queries_per_address = 2;
        start();
        ask(client);
        ask(client);
        const Datagram oldest = take(first);
        take(first);
        ask(bound_socket("127.0.2.1:0"));
        CHECK(stays_quiet(first));
        ask(bound_socket("127.0.2.2:0"));
        take(first);
        ask(bound_socket("127.0.2.3:0"));
        CHECK(stays_quiet(first));

        answer(first, oldest);
        take(client);
        ask(client);
        check_answered_by(first);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "the list of servers is renewed, and outlasts a helper that fails") {
        limits.refresh = 0s;
        start();
        ask(client);
        check_answered_by(first);
        servers.erase(servers.begin());
        ask(client);
        check_answered_by(second);
        helper_fails = true;
        ask(client);
        check_answered_by(second);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "a helper that fails is not asked again for each query") {
        helper_fails = true;
        start();
        for (int count = 0; count < 3; ++count) {
            ask(client);
            check_servfail();
        }
        CHECK(lists_asked_for == 1);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "short of descriptors, queries fail and connections wait, and nothing spins") {
        start();
        const Fd caller = dial();
        {
            // UBSan needs two for its own checks.
            const FewDescriptors few{2};
            ask(client);
            check_servfail();
            CHECK(run_for(50ms) < 10);
            CHECK(stays_quiet(first_tcp));
        }
        check_served(caller);
        ask(client);
        check_answered_by(first);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "updates and zone transfers are refused, however they are written") {
        const auto altered = [](std::size_t at, std::uint8_t value) {
            Buffer query = dns_query();
            query.at(at) = value;
            return query;
        };
        constexpr std::size_t opcode = 2, questions = 5, label = 12, type = 29;
        start();
        const Fd line = dial();
        for (const Buffer& query : {altered(opcode, 5 << 3), altered(opcode, 4 << 3), altered(type, 252),
                                    altered(type, 251), altered(questions, 2), altered(label, 0xc0)}) {
            ask(client, query);
            CHECK(take(client).data == dns_response(query, 5));
            REQUIRE(send_framed(line, query));
            CHECK(take_framed(line) == dns_response(query, 5));
        }
        CHECK(stays_quiet(first));
        CHECK(stays_quiet(first_tcp));
    }

    TEST_CASE_FIXTURE(ForwardedNames, "a connection's query passes over a server that does not accept") {
        ::listen(first_tcp.get(), 0);
        const Fd backlog = connected_socket("127.0.1.1:53");
        servers.insert(servers.begin(), no_route);
        limits.patience.each = 20ms;
        start();
        const Fd line = dial();
        REQUIRE(send_framed(line, dns_query()));
        CHECK(take_framed(accept(second_tcp)).size() == dns_query().size());
    }

    TEST_CASE_FIXTURE(ForwardedNames, "connections are limited for each client and in all") {
        limits.connections = 2;
        limits.connections_per_address = 1;
        start();
        const Fd one = dial();
        check_served(one);
        check_ends(dial());
        const Fd two = dial("127.0.2.2:0");
        check_served(two);
        check_ends(dial("127.0.2.3:0"));
        CHECK(stays_quiet(first_tcp));
        check_served(one);
        check_served(two);
    }

    TEST_CASE_FIXTURE(ForwardedNames,
                      "a client with many addresses gives up a place to another, and cannot take it back") {
        limits.queries = limits.connections = 3;
        start();
        std::vector<Fd> lines;
        for (const char* from : {"127.0.3.1:0", "127.0.3.2:0", "127.0.3.3:0"}) {
            check_served(lines.emplace_back(dial(from)));
            ask(bound_socket(from));
            take(first);
        }
        ask(client);
        const Datagram waiting = take(first);
        ask(bound_socket("127.0.3.4:0"));
        CHECK(stays_quiet(first));
        answer(first, waiting);
        CHECK(take(client).data == dns_response(dns_query()));

        const Fd line = dial();
        check_ends(lines[0]);
        check_ends(dial("127.0.3.4:0"));
        check_served(line);
        check_served(lines[1]);
    }

    TEST_CASE_FIXTURE(ForwardedNames, "a forwarder may go while it has work in hand") {
        start();
        const Fd caller = dial();
        REQUIRE(send_framed(caller, dns_query()));
        const Fd server = accept(first_tcp);
        ask(client);
        answer(first, take(first));
        forwarder.reset();
        CHECK(stays_quiet(client));
        check_ends(caller);
    }

    TEST_CASE_FIXTURE(DirectedNames, "the directory answers a datagram or says who does") {
        start();
        ask(client, dns_query(1));
        CHECK(take(client).data == dns_response(dns_query(1), 3));
        ask(client, dns_query(2));
        answer(second, take(second));
        CHECK(take(client).data == dns_response(dns_query(2)));
        CHECK(stays_quiet(first));
    }

    TEST_CASE_FIXTURE(DirectedNames, "the directory sees each query of a connection, however they are cut") {
        servers.insert(servers.begin(), closed_port);
        start();
        const Fd line = dial();
        Buffer stream;
        for (const std::uint16_t id : {1, 3, 1})
            Writer{stream}.u16(static_cast<std::uint16_t>(dns_query().size())).bytes(dns_query(id));
        REQUIRE(::send(line.get(), stream.data(), 1, 0) == 1);
        CHECK(stays_quiet(line));
        REQUIRE(::send(line.get(), &stream[1], stream.size() - 1, 0) > 0);
        ::shutdown(line.get(), SHUT_WR);
        CHECK(take_framed(line) == dns_response(dns_query(1), 3));

        const Fd upstream = accept(first_tcp);
        Buffer large = dns_response(take_framed(upstream));
        large.resize(20000);
        REQUIRE(send_framed(upstream, large));
        store16(large.data(), 3);
        CHECK(take_framed(line) == large);
        CHECK(take_framed(line) == dns_response(dns_query(1), 3));
        check_ends(upstream);
        check_ends(line);
    }

    TEST_CASE_FIXTURE(DirectedNames, "a connection gets SERVFAIL for want of a server, and ends at what is no query") {
        servers = {closed_port};
        start();
        for (const Buffer& bad : {Buffer{}, Buffer(11), dns_response(dns_query()), Buffer(4097)}) {
            const Fd line = dial();
            REQUIRE(send_framed(line, dns_query()));
            CHECK(take_framed(line) == dns_response(dns_query(), 2));
            REQUIRE(send_framed(line, bad));
            check_ends(line);
        }
    }

    TEST_CASE_FIXTURE(ForwardedNames, "a connection is not idle while it waits for an answer") {
        limits.idle = 200ms;
        start();
        const Fd line = dial();
        REQUIRE(send_framed(line, dns_query()));
        const Fd upstream = accept(first_tcp);
        run_for(250ms);
        REQUIRE(send_framed(upstream, dns_response(take_framed(upstream))));
        CHECK(take_framed(line) == dns_response(dns_query()));
        check_ends(line);
    }

    TEST_CASE_FIXTURE(DirectedNames, "a connection that asks nothing is closed") {
        limits.idle = 20ms;
        start();
        check_ends(dial());
    }
}
