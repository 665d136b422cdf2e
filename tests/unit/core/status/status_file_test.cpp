#include "core/status/status_file.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "core/status/summary.hpp"
#include "tests/unit/support/fake_process.hpp"

namespace vpn::test {

TEST_CASE("status format 1 has OpenVPN's sections") {
    CHECK(format_status_file(FakeProcess{}, 1) == R"(OpenVPN CLIENT LIST
Updated,T5000
Common Name,Real Address,Bytes Received,Bytes Sent,Connected Since
alice,192.0.2.2:5000,100,2048,T4000
bob,2001:db8::2,0,0,T4995
ROUTING TABLE
Virtual Address,Common Name,Real Address,Last Ref
10.8.0.2,alice,192.0.2.2:5000,T4990
fd00::2,alice,192.0.2.2:5000,T4990
172.16.1.0/24,alice,192.0.2.2:5000,T4990
10.8.0.3,bob,2001:db8::2,T4995
GLOBAL STATS
Max bcast/mcast queue length,0
END
)");
}

TEST_CASE("status format 2 tags its rows, and format 3 is the same with tabs") {
    std::string text = format_status_file(FakeProcess{}, 2);
    CHECK(text.starts_with("TITLE,OpenVPN 2."));
    CHECK(text.find("\nCLIENT_LIST,alice,192.0.2.2:5000,10.8.0.2,fd00::2,100,2048,T4000,4000,al,7,0,AES-256-GCM\n") !=
          std::string::npos);
    CHECK(text.find(",10.8.0.3,,0,0,T4995,4995,UNDEF,8,1,") != std::string::npos);
    CHECK(text.find("\nROUTING_TABLE,172.16.1.0/24,alice,192.0.2.2:5000,T4990,4990\n") != std::string::npos);
    CHECK(text.ends_with("GLOBAL_STATS,dco_enabled,0\nEND\n"));
    std::ranges::replace(text, ',', '\t');
    CHECK(format_status_file(FakeProcess{}, 3) == text);
}

TEST_CASE("a client's status file holds its counters, in every format") {
    FakeProcess process;
    process.become_client();
    for (const int format : {1, 2, 3}) {
        CHECK(format_status_file(process, format) ==
              "OpenVPN STATISTICS\nUpdated,T5000\nTUN/TAP read bytes,3900\nTUN/TAP write bytes,2900\n"
              "TCP/UDP read bytes,3000\nTCP/UDP write bytes,4000\nAuth read bytes,2900\nEND\n");
    }
}

TEST_CASE("a hostile name adds no row or field to any status") {
    FakeProcess hostile;
    ClientReport& client = hostile.tunnel.clients[0];
    client.name = client.username = std::string{"x,1.2.3.4:5\t\"\r\nCLIENT_LIST,root\x1b[2J"} + '\0';
    for (const int format : {0, 1, 2, 3}) {
        const auto count = [&](const FakeProcess& process, char letter) {
            return std::ranges::count(
                format == 0 ? format_summary(process.tunnel, 0) : format_status_file(process, format), letter);
        };
        for (const char letter : {',', '\t', '\n', '\r', '"', '\x1b', '\0'}) {
            CHECK(count(hostile, letter) == count(FakeProcess{}, letter));
        }
    }
}

TEST_CASE("a name cannot pass for a heading, the end or a notice") {
    CHECK(status_field("END") == "_END");
    CHECK(status_field(" END") == "_ END");
    CHECK(status_field("ROUTING TABLE") == "_ROUTING TABLE");
    CHECK(status_field(">PASSWORD:Need 'Auth' password") == "_>PASSWORD:Need 'Auth' password");
    CHECK(status_field("a\xE2\x80\xA8z") == "a_z");
    CHECK(status_field("a\xC2\x85z").find('\x85') == std::string::npos);
    CHECK(status_field("Zoë O'Neill") == "Zoë O'Neill");
    CHECK(status_field("ENDER") == "ENDER");
}

TEST_CASE("clients are kicked by name, by the name as shown, or by address") {
    FakeProcess process;
    process.tunnel.clients[0].name = "a,b";
    CHECK(kick_clients(process, "a,b") == 1);
    CHECK(kick_clients(process, "a_b") == 1);
    CHECK(kick_clients(process, "[2001:db8::2]:6000") == 1);
    CHECK(kick_clients(process, "bo") == 0);
    CHECK(kick_clients(process, "") == 0);
    CHECK(process.kicked == std::vector<std::uint64_t>{7, 7, 8});
}

TEST_CASE("the summary shows a server's clients, its drops and what is about to expire") {
    FakeProcess process;
    constexpr UnixTime day = 86400;
    process.tunnel.expiries = {{"CRL", 4940}, {"certificate", 5000 + 29 * day}, {"CA", 5000 + 31 * day}};
    process.tunnel.mtu = 1416;
    for (std::uint8_t third = 0; third < 7; ++third)
        process.tunnel.routes.push_back({{Family::v4, {10, 1, third}}, 24});
    process.tunnel.rates = {2048, 10};
    process.tunnel.failed_logins = {3, "mallory: wrong\n", 4990};
    ClientReport& alice = process.tunnel.clients.front();
    alice.rates = process.tunnel.rates;
    alice.version = "OpenVPN 2.6.3";
    alice.traffic.count(Drop::denied, 4);
    CHECK(format_summary(process.tunnel, 5000) == R"(office: server, connected for 1h 6m (pid 42)
  device     tun0
  addresses  10.8.0.1/24, fd00::1/64
  mtu        1416
  routes     10.1.0.0/24, 10.1.1.0/24, 10.1.2.0/24, 10.1.3.0/24, 10.1.4.0/24, and 2 more
  offloads   tso, gso
  traffic    2.9 KiB received, 3.9 KiB sent
  rate       2.0 KiB/s in, 10 B/s out
  drops      5 replayed, 6 device_write
  logins     3 failed, the last 10s ago: mallory: wrong\x0a
  warning    CRL expired 1m 0s ago
  warning    certificate expires in 29d 0h
  clients    2
    NAME   FROM                ADDRESSES          CIPHER             RECEIVED  SENT     AGE      RATE       VERSION        DROPS
    alice  192.0.2.2:5000      10.8.0.2, fd00::2  AES-256-GCM        100 B     2.0 KiB  16m 40s  2.0 KiB/s  OpenVPN 2.6.3  4 denied
    bob    [2001:db8::2]:6000  10.8.0.3           CHACHA20-POLY1305  0 B       0 B      5s       0 B/s      unknown        none
)");
}

}  // namespace vpn::test
