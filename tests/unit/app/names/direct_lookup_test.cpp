#include "app/names/direct_lookup.hpp"

#include <random>

#include "core/base/error.hpp"
#include "platform/process/child.hpp"
#include "platform/process/sandbox.hpp"
#include "tests/unit/app/names/support.hpp"

using namespace vpn;
using namespace vpn::app;
using namespace vpn::test;
using platform::Fd;

namespace {

struct LookedUpRecord {
    std::uint16_t type;
    Buffer data;
    std::uint16_t record_class = 1;
};

struct LookedUpName : NameServers {
    using Addresses = std::vector<IpAddress>;
    static constexpr std::uint16_t a = 1, cname = 5, aaaa = 28;
    const IpAddress v4 = IpAddress::parse("198.51.100.7").value();
    const IpAddress v6 = IpAddress::parse("2001:db8::7").value();
    const std::vector<LookedUpRecord> both{{aaaa, to_buffer(v6.bytes())}, {a, to_buffer(v4.bytes())}};
    NamePatience patience = endless_patience;
    bool v4_sockets_fail = false;
    std::unique_ptr<DirectLookup> lookup;
    std::optional<Addresses> found;

    void start(const std::string& name = "secret.example") {
        const auto open_socket = [this](Family family) {
            if (v4_sockets_fail && family == Family::v4) throw Error{"no socket", ""};
            return Fd{::socket(platform::address_family(family), SOCK_DGRAM | SOCK_NONBLOCK, 0)};
        };
        const auto done = [this](Addresses addresses) {
            lookup.reset();
            found = std::move(addresses);
        };
        found.reset();
        lookup = std::make_unique<DirectLookup>(io, name, servers, open_socket, done, patience);
        REQUIRE_FALSE(found);
    }
    Addresses result() {
        run_until([this] { return found.has_value(); });
        return *found;
    }
    static Buffer response_with(const Datagram& query, const std::vector<LookedUpRecord>& records) {
        Buffer response = dns_response(query.data);
        store16(&response[6], static_cast<std::uint16_t>(records.size()));
        for (const auto& [type, data, record_class] : records) {
            const auto size = static_cast<std::uint16_t>(data.size());
            Writer{response}.u16(0xc00c).u16(type).u16(record_class).u32(60).u16(size).bytes(data);
        }
        return response;
    }
    /// Gives the same records to both questions, the one for IPv6 first.
    void serve(const Fd& server, const std::vector<LookedUpRecord>& records,
               const std::function<void(Buffer&)>& spoil = {}) {
        std::array queries{take(server), take(server)};
        if (queries[0].data.end()[-3] == a) std::swap(queries[0], queries[1]);
        for (const Datagram& query : queries) {
            Buffer response = response_with(query, records);
            if (spoil) spoil(response);
            send_to(server.get(), query.from.to_string(), response);
            run_for(1ms);
        }
    }
};

}  // namespace

TEST_SUITE("looking a name up directly" * doctest::skip(lacks_network_privilege())) {
    TEST_CASE_FIXTURE(LookedUpName, "a lookup gives both families, IPv4 first") {
        start();
        serve(first, both, [](Buffer& sent) { CHECK(text_of(sent).substr(12).starts_with("\6secret\7example")); });
        CHECK(result() == Addresses{v4, v6});
        CHECK(stays_quiet(second));
    }

    TEST_CASE_FIXTURE(LookedUpName, "aliases and records of the wrong size or class are not addresses") {
        start();
        serve(first,
              {{cname, {1, 'x', 0xc0, 12}}, {a, Buffer(16)}, {aaaa, Buffer(4)}, {a, {}}, {a, Buffer(4), 3}, both[1]});
        CHECK(result() == Addresses{v4});
    }

    TEST_CASE_FIXTURE(LookedUpName, "a lookup gives at most 32 addresses") {
        std::vector<LookedUpRecord> records{both[0]};
        for (int count = 0; count < 40; ++count) records.push_back({a, to_buffer(v4.plus(count).bytes())});
        start();
        serve(first, records);
        REQUIRE(result().size() == 32);
        CHECK(result().back() == v4.plus(31));
    }

    TEST_CASE_FIXTURE(LookedUpName, "a lookup passes over a server that it cannot use") {
        SUBCASE("a closed port") {
            servers[0] = closed_port;
        }
        SUBCASE("silence") {
            patience.each = 20ms;
        }
        SUBCASE("no socket") {
            v4_sockets_fail = true;
        }
        start();
        serve(second, both);
        CHECK(result() == Addresses{v4, v6});
    }

    TEST_CASE_FIXTURE(LookedUpName, "one family is enough when the other is never answered") {
        patience.in_all = 300ms;
        start();
        const Datagram query = take(first);
        send_to(first.get(), query.from.to_string(), response_with(query, both));
        CHECK(result().size() == 1);
    }

    TEST_CASE_FIXTURE(LookedUpName, "a lookup that nobody answers fails") {
        SUBCASE("no servers") {
            servers.clear();
        }
        SUBCASE("silence") {
            patience = {10ms, 30ms};
        }
        start();
        CHECK(result().empty());
    }

    TEST_CASE_FIXTURE(LookedUpName, "a name that DNS cannot carry is not sent") {
        for (const std::string& name :
             {std::string{}, std::string{"a..b"}, std::string(64, 'x'), std::string{"a\0b", 3}}) {
            start(name);
            CHECK(result().empty());
        }
        CHECK(stays_quiet(first));
    }

    TEST_CASE_FIXTURE(LookedUpName, "a broken or negative answer gives no address") {
        std::function<void(Buffer&)> spoil;
        SUBCASE("no such name") {
            spoil = [](Buffer& response) { response[3] |= 3; };
        }
        SUBCASE("cut short") {
            spoil = [](Buffer& response) { response.pop_back(); };
        }
        SUBCASE("too many records") {
            spoil = [](Buffer& response) { response[6] = 0xff; };
        }
        SUBCASE("a name that points at itself") {
            spoil = [](Buffer& response) { response[33] = 32; };
        }
        start();
        serve(first, both, spoil);
        CHECK(result().empty());
    }

    TEST_CASE_FIXTURE(LookedUpName, "a lookup ends however its answers are garbled") {
        std::minstd_rand random;
        for (int round = 0; round < 50; ++round) {
            start();
            serve(first, both, [&](Buffer& response) {
                for (int count = 0; count < 3; ++count)
                    response[4 + random() % (response.size() - 4)] = random() & 0xff;
            });
            CHECK(result().size() <= 2);
        }
    }

    TEST_CASE_FIXTURE(LookedUpName, "a lookup that is gone never calls back") {
        start();
        answer(first, take(first));
        answer(first, take(first));
        lookup.reset();
        run_for(20ms);
        CHECK_FALSE(found);
    }

    TEST_CASE_FIXTURE(LookedUpName, "a lookup works inside the system call filter") {
        const pid_t child = platform::fork_child([this] {
            if (platform::install_system_call_filter() != 0) return 2;
            start();
            serve(first, both);
            return result() == Addresses{v4, v6} ? 0 : 1;
        });
        CHECK(platform::reap(child) == 0);
    }
}
