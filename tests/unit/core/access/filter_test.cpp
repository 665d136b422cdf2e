#include "core/access/filter.hpp"

#include <doctest/doctest.h>

#include "core/base/format.hpp"
#include "tests/unit/core/config/config_checks.hpp"
#include "tests/unit/support/packets.hpp"

namespace vpn::test {
namespace {

/// A client, a host that its rules name, and one that they do not, in one family.
struct Restricted {
    explicit Restricted(bool is_v4)
        : v4{is_v4},
          client{v4 ? "10.8.0.2" : "fd00:8::2"},
          wiki{v4 ? "172.16.1.10" : "fd00:16::10"},
          payroll{v4 ? "172.16.1.11" : "fd00:16::11"} {
        allow(wiki + " tcp 443,8000-8099\nallow " + wiki + " udp 53");
    }

    void allow(const std::string& words) {
        filter.set_rules(config_from_text(server_lines + "allow " + words).server.access);
    }
    bool passes(const Buffer& packet) { return filter.passes_from_client(packet, now); }
    bool passes(const PacketSpec& packet) { return passes(packet.build()); }
    void hears(const PacketSpec& packet) { filter.note_to_client(packet.build(), now); }

    [[nodiscard]] PacketSpec to(const std::string& host, std::uint8_t protocol, std::uint16_t port,
                                std::uint8_t flags = tcp::syn, std::uint16_t own_port = 40000) const {
        return {.source = client,
                .destination = host,
                .protocol = protocol,
                .source_port = own_port,
                .destination_port = port,
                .flags = flags,
                .payload = random_payload(100)};
    }
    [[nodiscard]] PacketSpec icmp_to(const std::string& host, std::uint8_t type_v4, std::uint8_t type_v6,
                                     Bytes rest = {}) const {
        PacketSpec packet{client, host, v4 ? icmp::protocol : icmpv6::protocol};
        Writer{packet.payload}.u8(v4 ? type_v4 : type_v6).u8(0).u16(0).u16(77).u16(1).bytes(rest);
        return packet;
    }
    [[nodiscard]] PacketSpec echo(const std::string& host) const { return icmp_to(host, 8, 128); }
    [[nodiscard]] PacketSpec echo_reply(const std::string& host) const { return icmp_to(host, 0, 129); }
    [[nodiscard]] PacketSpec error_about(const std::string& host, const PacketSpec& cause) const {
        const Buffer quoted = cause.build();
        return icmp_to(host, 3, 1, Bytes{quoted}.first(v4 ? 28 : 48));
    }
    /// The part of its payload from `offset`, as a fragment.
    [[nodiscard]] Buffer fragment(const PacketSpec& whole, std::uint16_t id, std::uint16_t offset,
                                  std::size_t size) const {
        const Buffer bytes = whole.build();
        const std::size_t header = v4 ? ipv4::header_size : ipv6::header_size;
        Buffer piece = to_buffer(Bytes{bytes}.first(header));
        if (v4) {
            store16(&piece[ipv4::id], id);
            store16(&piece[ipv4::fragment], ipv4::more_fragments | offset / 8);
        } else {
            piece[ipv6::next_header] = 44;
            Writer{piece}.u8(whole.protocol).u8(0).u16(offset | 1).u32(id);
        }
        Writer{piece}.bytes(Bytes{bytes}.subspan(header + offset, size));
        return piece;
    }

    bool v4;
    std::string client, wiki, payroll;
    AccessFilter filter;
    Instant now{1h};
};

PacketSpec turned_round(PacketSpec packet, std::uint8_t flags = tcp::ack) {
    std::swap(packet.source, packet.destination);
    std::swap(packet.source_port, packet.destination_port);
    packet.flags = flags;
    return packet;
}

void in_both_families(const std::function<void(Restricted&)>& test) {
    for (const bool v4 : {true, false}) {
        CAPTURE(v4);
        Restricted it{v4};
        test(it);
    }
}

constexpr std::uint8_t gre_protocol = 47;

}  // namespace

TEST_CASE("a client with rules can start what they name, and nothing else") {
    in_both_families([](Restricted& it) {
        for (const std::uint16_t port : {443, 8000, 8099}) CHECK(it.passes(it.to(it.wiki, tcp::protocol, port)));
        for (const std::uint16_t port : {0, 53, 444, 7999, 8100})
            CHECK_FALSE(it.passes(it.to(it.wiki, tcp::protocol, port)));
        CHECK(it.passes(it.to(it.wiki, udp::protocol, 53)));
        CHECK_FALSE(it.passes(it.to(it.wiki, udp::protocol, 443)));
        CHECK_FALSE(it.passes(it.echo(it.wiki)));
        CHECK_FALSE(it.passes(it.to(it.wiki, gre_protocol, 0)));
        CHECK_FALSE(it.passes(it.to(it.payroll, tcp::protocol, 443)));
        // Packets that only claim to be answers.
        CHECK_FALSE(it.passes(it.to(it.payroll, tcp::protocol, 50000, tcp::ack, 22)));
        CHECK_FALSE(it.passes(it.echo_reply(it.payroll)));

        it.allow(it.wiki + " icmp\nallow " + it.payroll);
        CHECK(it.passes(it.echo(it.wiki)));
        CHECK_FALSE(it.passes(it.to(it.wiki, tcp::protocol, 443)));
        CHECK(it.passes(it.to(it.payroll, gre_protocol, 0)));
    });
}

TEST_CASE("a rule covers its whole network, in its own family only") {
    Restricted it{true};
    it.allow("172.16.1.0/24 22\nallow ::/0");
    for (const char* host : {"172.16.1.0", "172.16.1.255"}) {
        CHECK(it.passes(it.to(host, tcp::protocol, 22)));
        CHECK(it.passes(it.to(host, udp::protocol, 22)));
    }
    for (const char* host : {"172.16.0.255", "172.16.2.0"}) CHECK_FALSE(it.passes(it.to(host, tcp::protocol, 22)));
    Restricted other{false};
    other.allow("0.0.0.0/0");
    CHECK_FALSE(other.passes(other.to("::172.16.1.1", tcp::protocol, 22)));
}

TEST_CASE("a client with rules answers what others start, and cannot turn that to its own use") {
    in_both_families([](Restricted& it) {
        const PacketSpec answer = it.to(it.payroll, tcp::protocol, 2000, tcp::syn | tcp::ack, 22);
        it.hears(turned_round(answer, tcp::syn));
        it.now += 24h;
        CHECK(it.passes(answer));
        CHECK_FALSE(it.passes(it.to(it.payroll, tcp::protocol, 2000, tcp::syn, 22)));
        CHECK_FALSE(it.passes(it.to(it.payroll, tcp::protocol, 2001, tcp::ack, 22)));

        it.hears(turned_round(it.echo(it.payroll)));
        CHECK(it.passes(it.echo_reply(it.payroll)));
        CHECK_FALSE(it.passes(it.echo(it.payroll)));

        for (const std::uint8_t protocol : {udp::protocol, gre_protocol}) {
            const PacketSpec datagram = it.to(it.payroll, protocol, 5000);
            it.hears(turned_round(datagram));
            it.now += 2min;
            CHECK(it.passes(datagram));
            it.now += 4min;
            CHECK_FALSE(it.passes(datagram));
        }
    });
}

TEST_CASE("a connection that was open before the rules goes on only if it was dialled from afar") {
    in_both_families([](Restricted& it) {
        const PacketSpec serving = it.to(it.payroll, tcp::protocol, 50000, tcp::ack, 22);
        const PacketSpec fetching = it.to(it.payroll, tcp::protocol, 22, tcp::ack, 50000);
        it.hears(turned_round(serving));
        it.hears(turned_round(fetching));
        CHECK(it.passes(serving));
        CHECK_FALSE(it.passes(fetching));
    });
}

TEST_CASE("a flow ends with its rule, although the far end keeps sending") {
    in_both_families([](Restricted& it) {
        const PacketSpec invited = it.to(it.wiki, tcp::protocol, 443, tcp::ack, 80);
        const PacketSpec polled = it.to(it.wiki, udp::protocol, 53, 0, 161);
        it.hears(turned_round(invited, tcp::syn));
        it.hears(turned_round(polled));
        const std::array own{it.to(it.wiki, tcp::protocol, 443, tcp::ack), it.to(it.wiki, udp::protocol, 53)};
        for (const PacketSpec& packet : own) CHECK(it.passes(packet));
        it.allow(it.payroll);
        for (const PacketSpec& packet : own) {
            it.hears(turned_round(packet));
            CHECK_FALSE(it.passes(packet));
        }
        CHECK(it.passes(invited));
        CHECK(it.passes(polled));
    });
}

TEST_CASE("an ICMP error passes only to the other end of an open flow") {
    in_both_families([](Restricted& it) {
        const PacketSpec download = it.to(it.wiki, tcp::protocol, 443);
        const PacketSpec question = turned_round(it.to(it.payroll, udp::protocol, 5000));
        CHECK_FALSE(it.passes(it.error_about(it.payroll, question)));
        it.hears(question);
        REQUIRE(it.passes(download));
        CHECK(it.passes(it.error_about(it.payroll, question)));
        CHECK(it.passes(it.error_about(it.wiki, turned_round(download))));
        CHECK_FALSE(it.passes(it.error_about(it.payroll, turned_round(download))));
    });
}

TEST_CASE("later fragments follow their first") {
    in_both_families([](Restricted& it) {
        const PacketSpec good = it.to(it.wiki, udp::protocol, 53);
        const PacketSpec bad = it.to(it.wiki, udp::protocol, 54);
        CHECK_FALSE(it.passes(it.fragment(good, 1, 48, 48)));
        CHECK(it.passes(it.fragment(good, 1, 0, 48)));
        CHECK(it.passes(it.fragment(good, 1, 48, 48)));
        CHECK_FALSE(it.passes(it.fragment(bad, 1, 0, 48)));
        CHECK_FALSE(it.passes(it.fragment(bad, 2, 0, 48)));
        CHECK_FALSE(it.passes(it.fragment(bad, 2, 48, 48)));
        CHECK_FALSE(it.passes(it.fragment(it.to(it.payroll, udp::protocol, 53), 1, 48, 48)));
        CHECK_FALSE(it.passes(it.fragment(good, 3, 0, 4)));

        // A SYN may not be pieced together in a flow that the client is only to answer.
        const PacketSpec answer = it.to(it.payroll, tcp::protocol, 2000, tcp::ack, 22);
        it.hears(turned_round(answer, tcp::syn));
        CHECK_FALSE(it.passes(it.fragment(answer, 4, 0, 8)));
        CHECK(it.passes(it.fragment(answer, 4, 0, 24)));
        CHECK_FALSE(it.passes(it.fragment(answer, 4, 8, 24)));
        CHECK(it.passes(it.fragment(answer, 4, 24, 24)));

        // IPv6 would join a piece to that datagram whatever protocol the piece names.
        const PacketSpec disguise = it.to(it.payroll, udp::protocol, 2000);
        it.hears(turned_round(disguise));
        CHECK(it.passes(it.fragment(disguise, 4, 0, 8)));
        CHECK_FALSE(it.passes(it.fragment(disguise, 4, 8, 24)));
    });
}

TEST_CASE("IP options and extension headers, which may hold a source route, are refused") {
    in_both_families([](Restricted& it) {
        it.allow(it.wiki);
        PacketSpec packet = it.to(it.wiki, tcp::protocol, 443);
        CHECK(it.passes(packet));
        packet.ip_options = Buffer(it.v4 ? 8 : 6, 0);
        CHECK_FALSE(it.passes(packet));
    });
}

TEST_CASE("a flood of flows pushes out the silent ones, and not those in use") {
    Restricted it{true};
    const PacketSpec busy = it.to(it.payroll, udp::protocol, 1);
    const PacketSpec silent = it.to(it.payroll, udp::protocol, 2);
    it.hears(turned_round(busy));
    it.hears(turned_round(silent));
    for (std::uint16_t port = 1; port <= 8192; ++port) {
        it.hears(turned_round(it.to(it.wiki, udp::protocol, port)));
        if (port % 4000 == 0) CHECK(it.passes(busy));
    }
    CHECK_FALSE(it.passes(silent));
}

TEST_CASE("multicast pushes out no flow") {
    in_both_families([](Restricted& it) {
        const PacketSpec answer = it.to(it.payroll, udp::protocol, 1);
        it.hears(turned_round(answer));
        PacketSpec to_group{it.wiki, it.v4 ? "239.1.1.1" : "ff05::1", udp::protocol};
        for (to_group.source_port = 1; to_group.source_port <= 8192; ++to_group.source_port) it.hears(to_group);
        CHECK(it.passes(answer));
    });
}

TEST_CASE("allow reads the same however it is typed") {
    const auto rules_of = [](const std::string& text) { return config_from_text(server_lines + text).server.access; };
    const auto plain = rules_of("allow 172.16.1.0/24 tcp 443,8000-8099");
    CHECK(plain.size() == 2);
    CHECK(rules_of("allow 172.16.1.0 255.255.255.0 TCP 443, 8000-8099\r\n") == plain);
    CHECK(rules_of("allow 172.16.1.0/24 tcp \"443, 8000-8099\" # the wiki") == plain);
}

TEST_CASE("a wrong allow is refused by name") {
    check_refusals(server_lines, {{"allow wiki.example", "is not an address or network"},
                                  {"allow 172.16.1.10/24", "is a host within its /24"},
                                  {"allow 172.16.1.10 sctp", "tcp"},
                                  {"allow 172.16.1.10 icmp 8", "has no ports"},
                                  {"allow 172.16.1.10 tcp https", "is not a list of ports"},
                                  {"allow 172.16.1.10 tcp 0", "is not a list of ports"},
                                  {"allow 172.16.1.10 tcp 90-80", "is not a list of ports"},
                                  {"allow 172.16.1.10 tcp 80-", "is not a list of ports"},
                                  {"allow 172.16.1.10 tcp 65536", "is not a list of ports"},
                                  {"allow 172.16.1.10 tcp ,", "names no port"},
                                  {"dev tap\nallow 172.16.1.10", "use dev tun"}});
    check_refusals(client_lines, {{"allow 172.16.1.10", "for a server of many clients"}});
    std::string many = server_lines;
    for (std::size_t port = 1; port <= max_access_rules; ++port) many += fmt::format("allow 10.0.0.1 {}\n", port);
    CHECK(config_from_text(many).server.access.size() == max_access_rules);
    check_refusals(many, {{"allow 10.0.0.2", "more than 1024 rules"}});
}

}  // namespace vpn::test
