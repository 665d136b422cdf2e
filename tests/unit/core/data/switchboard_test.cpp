#include <doctest/doctest.h>

#include <deque>

#include "core/base/format.hpp"
#include "core/data/notice.hpp"
#include "core/line/messages.hpp"
#include "tests/unit/support/data_plane.hpp"

namespace vpn::test {
namespace {

/// A server whose client N has peer id N, port N, and the addresses 10.8.0.N and fd00::N.
struct Hub {
    explicit Hub(const SwitchboardOptions& options = {}) : server{options}, tap{options.tap} {}

    struct Spoke {
        DataPlane plane;
        std::shared_ptr<Peer> at_server;
        std::shared_ptr<Peer> at_client;
        Path path;
    };

    Spoke& connect(std::uint16_t number, const Path& path, PeerOptions options = {}) {
        Spoke& spoke = spokes.emplace_back();
        spoke.path = path;
        spoke.plane.switchboard.set_options({.tap = tap});
        spoke.at_client =
            spoke.plane.add_peer({.peer_id = number}, udp_path(), 0, static_cast<unsigned>(spokes.size()));
        spoke.plane.switchboard.set_default_peer(spoke.at_client);
        options.peer_id = number;
        options.may_float = options.check_source = true;
        spoke.at_server = server.add_peer(options, path, 1, static_cast<unsigned>(spokes.size()));
        route(fmt::format("10.8.0.{}", number), spoke);
        route(fmt::format("fd00::{}", number), spoke);
        return spoke;
    }
    Spoke& connect(std::uint16_t number) { return connect(number, udp_path(number)); }
    void route(std::string_view network, Spoke& spoke) {
        server.switchboard.add_route(Network::parse(network).value(), *spoke.at_server);
    }

    /// Returns what the server sends on.
    Packets upload(Spoke& spoke, Bytes packet) { return server.receive(spoke.plane.send_inner(packet), spoke.path); }
    bool reaches_device(Spoke& spoke, Bytes packet) {
        upload(spoke, packet);
        return server.take_delivered() == Packets{to_buffer(packet)};
    }
    void ping_from(Spoke& spoke, const Path& path) {
        server.receive(spoke.plane.send_payload(*spoke.at_client, ping_message), path);
    }

    DataPlane server;
    bool tap;
    std::deque<Spoke> spokes;
};

/// The peer ids on these packets.
std::vector<int> addressees(const Packets& packets) {
    std::vector<int> ids;
    ids.reserve(packets.size());
    for (const Buffer& packet : packets) ids.push_back(packet.at(3));
    return ids;
}

std::vector<int> sorted_addressees(const Packets& packets) {
    std::vector<int> ids = addressees(packets);
    std::sort(ids.begin(), ids.end());
    return ids;
}

Buffer packet_to(const std::string& destination) {
    return PacketSpec{destination.find(':') == std::string::npos ? "10.8.0.1" : "fd00::1", destination}.build();
}

Buffer packet_from(const std::string& source) {
    return PacketSpec{source, source.find(':') == std::string::npos ? "10.8.0.1" : "fd00::1"}.build();
}

constexpr std::uint64_t broadcast_mac = 0xffffffffffff;

Buffer frame_between(std::uint64_t source, std::uint64_t destination, Bytes packet = Buffer(46)) {
    Buffer frame;
    Writer out{frame};
    for (const std::uint64_t mac : {destination, source})
        out.u16(static_cast<std::uint16_t>(mac >> 32)).u32(static_cast<std::uint32_t>(mac));
    out.u16(ethernet::type_vlan).u16(5).u16(ethernet::type_ipv4).bytes(packet);
    return frame;
}

TEST_CASE("the longest matching route wins, in each family") {
    Hub hub;
    auto& two = hub.connect(2);
    auto& three = hub.connect(3);
    const auto target = [&](const char* address) { return addressees(hub.server.send_inner(packet_to(address))); };
    hub.route("10.0.0.0/8", two);
    hub.route("10.1.2.129/25", three);
    hub.route("::/0", two);
    hub.route("fd00:1:0:0:8000::/65", three);
    CHECK(target("10.1.2.127") == std::vector{2});
    CHECK(target("10.1.2.128") == std::vector{3});
    CHECK(target("10.8.0.3") == std::vector{3});
    CHECK(target("fd00:1::7fff:0:0:1") == std::vector{2});
    CHECK(target("fd00:1::8000:0:0:1") == std::vector{3});
    CHECK(target("11.0.0.1").empty());
    CHECK(hub.server.switchboard.owner_of(IpAddress::parse("10.1.2.200").value()) == three.at_server->handle());
    CHECK(hub.server.switchboard.owner_of(IpAddress::parse("11.0.0.1").value()) == 0);
    CHECK(hub.server.dropped(Drop::no_route) == 1);

    hub.server.switchboard.remove_route(Network::parse("10.1.2.128/25").value(), *two.at_server);
    CHECK(target("10.1.2.128") == std::vector{3});
    hub.server.switchboard.remove_route(Network::parse("10.1.2.128/25").value(), *three.at_server);
    CHECK(target("10.1.2.128") == std::vector{2});
    CHECK(hub.server.read_batch({Buffer(5), Buffer(50)}).empty());
    CHECK(hub.server.dropped(Drop::malformed) == 2);
}

TEST_CASE("a batch from the device is sent once for each peer, in order") {
    Hub hub;
    auto& two = hub.connect(2);
    hub.connect(3);
    Packets reads;
    Packets for_two;
    for (std::uint16_t index = 0; index < 100; ++index) {
        const Buffer packet = PacketSpec{.destination = index % 2 == 0 ? "10.8.0.2" : "10.8.0.3", .id = index}.build();
        reads.push_back(as_read(packet));
        if (index % 2 == 0) for_two.push_back(packet);
    }
    two.plane.receive(hub.server.read_batch(reads));
    CHECK(hub.server.send_paths.size() == 4);
    CHECK(two.plane.take_delivered() == for_two);
}

TEST_CASE("a client may use its own addresses and subnets as a source, and no others") {
    Hub hub;
    auto& two = hub.connect(2);
    hub.connect(3);
    hub.route("10.0.0.0/8", two);
    CHECK(hub.reaches_device(two, packet_from("10.8.0.2")));
    CHECK(hub.reaches_device(two, packet_from("10.9.9.9")));
    CHECK(hub.reaches_device(two, packet_from("fd00::2")));
    CHECK_FALSE(hub.reaches_device(two, packet_from("fe80::1")));
    CHECK(hub.server.take_notices(Notice::Kind::spoofed_source).empty());

    hub.server.receive(two.plane.read_batch({as_read(packet_from("10.8.0.2")), as_read(packet_from("10.8.0.3")),
                                             as_read(packet_from("10.8.0.3")), as_read(packet_from("a08:2::"))}),
                       two.path);
    CHECK(hub.server.take_delivered() == Packets{packet_from("10.8.0.2")});
    CHECK(hub.server.dropped(Drop::spoofed_source) == 3);
    CHECK(hub.server.take_notices(Notice::Kind::spoofed_source).at(0).bytes == Buffer{10, 8, 0, 3});
}

TEST_CASE("clients reach each other directly only under client-to-client") {
    for (const bool direct : {false, true}) {
        Hub hub{{.client_to_client = direct}};
        auto& two = hub.connect(2);
        auto& three = hub.connect(3, tcp_path());
        const PacketSpec spec{.source = "10.8.0.2", .destination = "10.8.0.3", .payload = random_payload(5000)};
        three.plane.receive(hub.server.receive(two.plane.read_batch({spec.offloaded(1000)}), two.path));
        CHECK((direct ? three.plane : hub.server).take_delivered() == spec.segments(1000));
        CHECK((direct ? hub.server : three.plane).take_delivered().empty());
        CHECK(hub.reaches_device(two, packet_from("10.8.0.2")));
        CHECK(hub.upload(two, PacketSpec{"10.8.0.9", "10.8.0.3"}.build()).empty());
    }
}

TEST_CASE("multicast goes to every client, and from one to the others only under client-to-client") {
    for (const bool direct : {false, true}) {
        Hub hub{{.client_to_client = direct}};
        auto& two = hub.connect(2);
        hub.connect(3);
        for (const PacketSpec& spec : {PacketSpec{"10.8.0.2", "224.0.0.251"}, PacketSpec{"fd00::2", "ff05::c"}}) {
            CHECK(sorted_addressees(hub.server.send_inner(spec.build())) == std::vector{2, 3});
            CHECK(addressees(hub.upload(two, spec.build())) == (direct ? std::vector{3} : std::vector<int>{}));
            CHECK(hub.server.take_delivered().size() == 1);
        }
        CHECK(hub.upload(two, PacketSpec{"10.8.0.9", "224.0.0.251"}.build()).empty());
    }
}

TEST_CASE("under block-ipv6 a client's IPv6 goes nowhere, and is answered unless it is an error or multicast") {
    Hub hub{{.client_to_client = true, .ipv6_refuser = IpAddress::parse("fe80::7")}};
    auto& two = hub.connect(2);
    hub.connect(3);
    two.plane.receive(hub.upload(
        two, PacketSpec{.source = "fd00::2", .destination = "fd00::3", .payload = random_payload(1400)}.build()));
    const Packets answers = two.plane.take_delivered();
    REQUIRE(answers.size() == 1);
    CHECK(answers[0].size() == 1280);
    CHECK(answers[0][ipv6::header_size] == icmpv6::unreachable);
    CHECK(hub.upload(two, answers[0]).empty());
    CHECK(hub.upload(two, PacketSpec{"fd00::2", "ff02::2"}.build()).empty());
    CHECK(hub.server.take_delivered().empty());
    CHECK(hub.reaches_device(two, packet_from("10.8.0.2")));
}

TEST_CASE("a queue may exceed an equal part of the budget only while all together are within it") {
    Hub hub{{.holding_budget = 40'000}};
    const PeerOptions slow{.line = {.rate_limit = 1000}};
    auto& two = hub.connect(2, udp_path(2), slow);
    auto& three = hub.connect(3, udp_path(3), slow);
    const auto flood = [&](const char* address, std::size_t count) {
        hub.server.read_batch(Packets(count, as_read(packet_to(address))));
    };
    const auto shed = [](const Hub::Spoke& spoke) { return spoke.at_server->stats().traffic.dropped(Drop::shaped); };
    flood("10.8.0.2", 150);
    flood("10.8.0.3", 50);
    CHECK(shed(two) + shed(three) == 0);
    SUBCASE("over it, each is cut") {
        flood("10.8.0.3", 100);
        flood("10.8.0.2", 1);
        CHECK(shed(two) > 0);
    }
    SUBCASE("a peer that has gone counts no more") {
        hub.server.switchboard.remove_peer(*two.at_server);
        hub.connect(4);
        flood("10.8.0.3", 100);
        flood("10.8.0.3", 1);
        CHECK(shed(three) == 0);
    }
}

TEST_CASE("over the budget, packets wait no longer for a repair") {
    Hub hub{{.holding_budget = 4 * line::max_source_size}};
    auto& two = hub.connect(2, udp_path(2), {.line_reports = true});
    const Buffer packet = packet_from("10.8.0.2");
    Buffer source;
    for (std::uint32_t number = 1; number <= 6; ++number) {
        CHECK(hub.server.take_delivered().empty());
        line::serialize(line::Source{number, packet}, source);
        hub.server.receive(two.plane.send_payload(*two.at_client, source), two.path);
    }
    CHECK(hub.server.take_delivered() == Packets(6, packet));
}

TEST_CASE("a client floats on a fresh authentic packet, and on nothing else") {
    Hub hub;
    auto& two = hub.connect(2);
    const auto ping = [&] { return two.plane.send_payload(*two.at_client, ping_message).at(0); };
    const Buffer straggler = ping();
    const Buffer seen = ping();
    hub.server.receive({seen}, two.path);
    Buffer forged = ping();
    forged.back() ^= 1;
    hub.server.receive({seen, forged, straggler}, udp_path(666));
    hub.ping_from(two, tcp_path());
    CHECK(two.at_server->path() == two.path);
    CHECK(hub.server.take_notices(Notice::Kind::moved).empty());

    hub.ping_from(two, udp_path(22));
    hub.ping_from(two, udp_path(22));
    hub.server.send_inner(packet_to("10.8.0.2"));
    CHECK(hub.server.send_paths.back() == udp_path(22));
    CHECK(hub.server.last_run_peer == two.at_server->handle());
    CHECK(hub.server.take_notices(Notice::Kind::moved).size() == 1);

    hub.server.now += 1s;
    hub.ping_from(two, udp_path(22));
    CHECK(hub.server.switchboard.move_peer(*two.at_server, hub.server.take_notices(Notice::Kind::moved).at(0).path));
    hub.server.now += 1s;
    hub.ping_from(two, udp_path(22));
    CHECK(hub.server.take_notices(Notice::Kind::moved).empty());
}

TEST_CASE("a client cannot float onto another's endpoint, nor before it has keys") {
    Hub hub;
    auto& two = hub.connect(2);
    auto& three = hub.connect(3);
    hub.ping_from(two, three.path);
    CHECK(two.at_server->path() == two.path);
    CHECK(hub.server.take_notices(Notice::Kind::moved).size() == 1);
    CHECK_FALSE(hub.server.switchboard.move_peer(*two.at_server, three.path));
    CHECK(two.at_server->path() == two.path);

    three.at_server->retire_key(0);
    hub.ping_from(three, udp_path(33));
    CHECK(three.at_server->path() == three.path);
    CHECK(hub.server.dropped(Drop::no_key) == 1);
}

TEST_CASE("replies follow the address that was reached, unless the choice was left to the kernel") {
    Hub hub;
    const auto via = [](std::uint16_t port, const char* local) {
        Path path = udp_path(port);
        path.local = IpAddress::parse(local).value();
        return path;
    };
    auto& two = hub.connect(2, via(2, "198.51.100.1"));
    auto& three = hub.connect(3);
    hub.ping_from(two, via(2, "198.51.100.2"));
    hub.ping_from(three, via(33, "198.51.100.2"));
    CHECK(two.at_server->path() == via(2, "198.51.100.2"));
    CHECK(three.at_server->path() == udp_path(33));
}

TEST_CASE("without a peer id, and on TCP, only the path says whose a packet is") {
    Hub hub;
    auto& two = hub.connect(2);
    auto& three = hub.connect(3, tcp_path(3));
    for (const std::optional<std::uint32_t> id : {std::optional<std::uint32_t>{}, std::optional{no_peer_id}}) {
        two.at_client = two.plane.add_peer({.peer_id = id}, udp_path(), 0, 1);
        two.at_server->install_key(0, data_key(1), 1, 0);
        hub.ping_from(two, udp_path(22));
        hub.ping_from(two, two.path);
    }
    hub.ping_from(three, tcp_path(4));
    hub.ping_from(three, udp_path(3));
    hub.ping_from(three, tcp_path(3));
    CHECK(two.at_server->stats().traffic.packets_in == 2);
    CHECK(three.at_server->stats().traffic.packets_in == 1);
    CHECK(hub.server.dropped(Drop::unknown_peer) == 4);
}

TEST_CASE("a peer that may not float hears only its path, and one without a path learns the first") {
    DataPlanePair pair{{.format = WireFormat::static_key, .cipher = "AES-128-CBC"}};
    const auto ping_by = [&](const Path& path) {
        pair.far.receive(pair.near.send_payload(*pair.near_peer, ping_message), path);
    };
    pair.far_peer->set_path(std::nullopt);
    pair.far.receive({random_payload(100)}, udp_path(666));
    CHECK_FALSE(pair.far_peer->path());
    ping_by(udp_path(5));
    ping_by(udp_path(6));
    CHECK(pair.far_peer->path() == udp_path(5));
    CHECK(pair.far.dropped(Drop::unknown_peer) == 1);
}

TEST_CASE("an id, path and address that are given out again owe nothing to their last holder") {
    Hub hub;
    auto& old = hub.connect(2);
    REQUIRE(hub.reaches_device(old, packet_from("10.8.0.2")));
    auto& heir = hub.connect(2);
    CHECK(heir.at_server->handle() != old.at_server->handle());
    hub.server.switchboard.remove_peer(*old.at_server);
    hub.server.switchboard.remove_peer(*old.at_server);
    hub.route("10.8.0.2", old);
    CHECK_FALSE(hub.server.switchboard.move_peer(*old.at_server, udp_path(9)));
    old.at_server.reset();

    CHECK_FALSE(hub.reaches_device(old, packet_from("10.8.0.2")));
    CHECK(hub.reaches_device(heir, packet_from("10.8.0.2")));
    const std::weak_ptr<Peer> gone = heir.at_server;
    hub.server.switchboard.remove_peer(*std::exchange(heir.at_server, {}));
    CHECK(gone.expired());
    CHECK_FALSE(hub.reaches_device(heir, packet_from("10.8.0.2")));
    CHECK(hub.server.send_inner(packet_to("10.8.0.2")).empty());
    CHECK(hub.server.switchboard.totals().packets_in == 2);
}

TEST_CASE("a client hears an old session by its path while a new one is the default") {
    DataPlanePair old;
    const auto fresh = old.far.add_peer({}, udp_path(2), 1, 5);
    old.far.switchboard.set_default_peer(fresh);
    CHECK(old.carry(packet_to("10.8.0.2")).size() == 1);
    old.far.send_inner(packet_to("10.8.0.2"));
    CHECK(old.far.send_paths.back() == udp_path(2));
    old.far.switchboard.remove_peer(*fresh);
    CHECK(old.far.send_inner(packet_to("10.8.0.2")).empty());
}

TEST_CASE("tap: frames go to the peer that their address was learnt from, and broadcasts to all") {
    Hub hub{{.tap = true}};
    auto& two = hub.connect(2);
    auto& three = hub.connect(3);
    CHECK(hub.server.send_inner(frame_between(1, 0xa)).empty());
    CHECK(hub.upload(two, frame_between(0xa, broadcast_mac)).empty());
    CHECK(hub.server.take_delivered().size() == 1);
    CHECK(hub.reaches_device(two, frame_between(0xa, 1)));
    CHECK(hub.server.take_notices(Notice::Kind::mac_learnt).size() == 1);
    two.plane.receive(hub.server.send_inner(frame_between(1, 0xa)));
    CHECK(two.plane.take_delivered() == Packets{frame_between(1, 0xa)});
    CHECK(sorted_addressees(hub.server.send_inner(frame_between(1, broadcast_mac))) == std::vector{2, 3});

    hub.upload(three, frame_between(0xa, 1));
    CHECK(addressees(hub.server.send_inner(frame_between(1, 0xa))) == std::vector{3});
    hub.server.switchboard.remove_peer(*two.at_server);
    CHECK(addressees(hub.server.send_inner(frame_between(1, 0xa))) == std::vector{3});
    hub.server.switchboard.remove_peer(*three.at_server);
    CHECK(hub.server.send_inner(frame_between(1, 0xa)).empty());
}

TEST_CASE("tap: client-to-client switches frames and floods broadcasts, never back to their sender") {
    Hub hub{{.tap = true, .client_to_client = true}};
    auto& two = hub.connect(2);
    auto& three = hub.connect(3);
    hub.connect(4);
    CHECK(sorted_addressees(hub.upload(two, frame_between(0xa, broadcast_mac))) == std::vector{3, 4});
    CHECK(hub.server.take_delivered().size() == 1);
    CHECK(addressees(hub.upload(three, frame_between(0xb, 0xa))) == std::vector{2});
    CHECK(hub.server.take_delivered().empty());
    CHECK(hub.reaches_device(three, frame_between(0xb, 1)));
}

TEST_CASE("tap: a peer's addresses are limited, and give way only after a silence") {
    Hub hub{{.tap = true, .max_macs_per_peer = 2}};
    auto& two = hub.connect(2);
    CHECK_FALSE(hub.reaches_device(two, frame_between(broadcast_mac, 1)));
    CHECK_FALSE(hub.reaches_device(two, Buffer(13)));
    CHECK(hub.reaches_device(two, frame_between(0xa, 1)));
    CHECK(hub.reaches_device(two, frame_between(0xb, 1)));
    CHECK_FALSE(hub.reaches_device(two, frame_between(0xc, 1)));
    hub.server.now += 1min;
    CHECK(hub.reaches_device(two, frame_between(0xa, 1)));
    CHECK(hub.reaches_device(two, frame_between(0xc, 1)));
    CHECK_FALSE(hub.reaches_device(two, frame_between(0xb, 1)));
    CHECK(hub.server.send_inner(frame_between(1, 0xb)).empty());
}

TEST_CASE("tap: a large frame is split like a large packet") {
    Hub hub{{.tap = true}};
    auto& two = hub.connect(2);
    const PacketSpec spec{.payload = random_payload(2500)};
    const Buffer offloaded = spec.offloaded(1000);
    Buffer read = as_read(frame_between(0xa, 1, Bytes{offloaded}.subspan(vnet_header_size)));
    VnetHeader header = VnetHeader::load(offloaded.data());
    header.checksum_start += ethernet::header_size + ethernet::vlan_tag_size;
    header.store(read.data());

    Packets expected;
    for (const Buffer& segment : spec.segments(1000)) expected.push_back(frame_between(0xa, 1, segment));
    hub.server.receive(two.plane.read_batch({read}), two.path);
    CHECK(hub.server.take_delivered() == expected);
}

TEST_CASE("tap: the MSS is clamped behind a VLAN tag, and frames that end early pass untouched") {
    Hub hub{{.tap = true}};
    auto& two = hub.connect(2, udp_path(2), {.mssfix = {1492, SizeLimit::Of::outer_packet}});
    const Buffer frame = frame_between(0xa, 1, syn_with_mss(1460).build());
    hub.upload(two, frame);
    CHECK(hub.server.take_delivered() == Packets{frame_between(0xa, 1, syn_with_mss(1368).build())});
    for (std::size_t size = ethernet::header_size; size < frame.size(); ++size) {
        CHECK(hub.reaches_device(two, Bytes{frame}.first(size)));
    }
}

}  // namespace
}  // namespace vpn::test
