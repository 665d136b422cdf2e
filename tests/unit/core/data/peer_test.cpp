#include <doctest/doctest.h>

#include <thread>

#include "core/data/flow/channel.hpp"
#include "core/data/notice.hpp"
#include "tests/unit/support/data_plane.hpp"

namespace vpn::test {
namespace {

Buffer small_packet() {
    return PacketSpec{.payload = random_payload(60)}.build();
}

void install_at_both_ends(DataPlanePair& pair, KeyId key_id) {
    pair.near_peer->install_key(key_id, data_key(key_id), 0, 1);
    pair.far_peer->install_key(key_id, data_key(key_id), 1, 0);
}

int sending_key_id(DataPlane& plane) {
    return key_id_of(plane.send_inner(small_packet()).at(0).at(0));
}

TEST_CASE("a large read crosses the tunnel and is written as one again, in every mode") {
    const std::vector<PeerOptions> modes{
        {},
        {.cipher = "CHACHA20-POLY1305", .peer_id = 7, .epoch_format = true},
        {.cipher = "AES-128-CBC", .digest = "SHA512", .peer_id = 7, .framing = Framing::stub},
        {.cipher = "AES-128-OFB", .framing = Framing::lzo_stub, .fragment = {1600}},
        {.format = WireFormat::static_key, .cipher = "DES-EDE3-CBC"},
        {.format = WireFormat::static_key, .cipher = "none", .digest = "none"},
    };
    const Buffer read = PacketSpec{.flags = tcp::ack | tcp::psh, .payload = random_payload(65000)}.offloaded(1400);
    for (const PeerOptions& options : modes) {
        for (const Path& path : {udp_path(), tcp_path()}) {
            CAPTURE(options.cipher);
            DataPlanePair pair{options, path};
            pair.far.receive(pair.near.read_batch({read}), path);
            CHECK(pair.far.device.writes == Packets{read});
            CHECK(pair.near.send_paths.size() == 1);
            CHECK(pair.near.run_lengths.size() == 2);
        }
    }
}

TEST_CASE("a run holds equal packets and at most one shorter") {
    DataPlanePair pair;
    Packets reads;
    for (const unsigned size : {100U, 100U, 50U, 50U, 200U, 200U, 4000U, 10U}) {
        reads.push_back(PacketSpec{.payload = Buffer(size)}.offloaded());
    }
    reads.push_back(PacketSpec{.payload = Buffer(700)}.offloaded(10));
    pair.near.read_batch(reads);
    CHECK(pair.near.run_lengths == std::vector<std::size_t>{3, 1, 2, 2, 64, 6});
}

TEST_CASE("more segments than any buffer holds arrive whole and in order") {
    DataPlanePair pair{{.cipher = "AES-128-CBC"}};
    const PacketSpec spec{.payload = random_payload(16000)};
    pair.far.receive(pair.near.read_batch({spec.offloaded(8)}));
    CHECK(pair.far.take_delivered() == spec.segments(8));
}

TEST_CASE("datagrams that the kernel joined are taken apart by their stride") {
    DataPlanePair pair;
    const PacketSpec spec{.payload = random_payload(950)};
    const Packets packets = pair.near.read_batch({spec.offloaded(100)});
    Buffer joined;
    for (const Buffer& packet : packets) Writer{joined}.bytes(packet);
    const Arrival arrival{udp_path(), joined, packets[0].size()};
    pair.far.forwarder.from_network({&arrival, 1}, pair.far.now);
    CHECK(pair.far.take_delivered() == spec.segments(100));
}

TEST_CASE("what cannot be sent is counted by its reason") {
    DataPlanePair pair;
    CHECK(pair.near.send_inner(PacketSpec{.payload = Buffer(65450)}.build()).empty());
    CHECK(pair.near.send_inner(Buffer(200000)).empty());
    CHECK(pair.near.dropped(Drop::too_big) == 2);
    CHECK(pair.near.read_batch({Buffer(3)}).empty());
    pair.near_peer->send_message({}, pair.near, {});
    CHECK(pair.near.dropped(Drop::malformed) == 2);

    pair.near.send_result.dropped = 1;
    pair.near_peer->send_message(ping_message, pair.near, {});
    CHECK(pair.near.dropped(Drop::send_failed) == 1);
    pair.near_peer->retire_key(0);
    pair.near_peer->send_message(ping_message, pair.near, {});
    CHECK(pair.near.dropped(Drop::no_key) == 1);
    pair.near_peer->set_path(std::nullopt);
    pair.near_peer->send_message(ping_message, pair.near, {});
    CHECK(pair.near.dropped(Drop::no_route) == 1);
    CHECK(pair.near_peer->stats().traffic.packets_out == 0);
    CHECK(name_of(Drop::send_failed) == "send_failed");
}

TEST_CASE("altered, reflected, replayed and wrongly keyed packets are refused, and show no sign of life") {
    for (const PeerOptions& options : {PeerOptions{.peer_id = 1}, PeerOptions{WireFormat::static_key, "AES-256-CBC"},
                                       PeerOptions{WireFormat::static_key, "none"}}) {
        DataPlanePair pair{options};
        const Buffer good = pair.near.send_inner(small_packet()).at(0);
        pair.far.receive({good});
        REQUIRE(pair.far.take_delivered().size() == 1);
        const Instant heard = std::exchange(pair.far.now, pair.far.now + 1min);

        Buffer altered = pair.near.send_inner(small_packet()).at(0);
        altered[3] ^= 1;
        pair.near_peer->install_key(0, data_key(9), 0, 1);
        pair.far.receive(
            {altered, good, pair.far.send_inner(small_packet()).at(0), pair.near.send_inner(small_packet()).at(0)});
        CHECK(pair.far.take_delivered().empty());
        CHECK(pair.far.dropped(Drop::forged) == 3);
        CHECK(pair.far.dropped(Drop::replayed) == 1);
        CHECK(pair.far_peer->stats().last_received == heard);

        const std::vector<Notice> notices = pair.far.take_notices(Notice::Kind::undecryptable);
        REQUIRE(notices.size() == 1);
        if (options.format == WireFormat::static_key) CHECK(notices[0].bytes == altered);
    }
}

TEST_CASE("control packets go to the control plane, and scraps go nowhere") {
    DataPlanePair pair;
    pair.far.receive({{0x38, 1, 2}, {0x30}, {0x48, 0, 0, 0}, {0x31, 1}, {0x30, 1}, {}});
    pair.far.receive({{}}, tcp_path());
    CHECK(pair.far.control_packets == Packets{Buffer{0x38, 1, 2}});
    CHECK(pair.far.dropped(Drop::malformed) == 3);
    CHECK(pair.far.dropped(Drop::no_key) == 1);
    CHECK(pair.far.dropped(Drop::forged) == 1);
}

TEST_CASE("counters are exact, and pings keep a peer alive without counting as traffic") {
    DataPlanePair pair{{.peer_id = 0}, tcp_path()};
    const Instant start = pair.near.now;
    CHECK_FALSE(pair.near_peer->stats().unanswered_since);
    pair.carry(small_packet());
    pair.near.now += 1s;
    pair.carry(small_packet());
    CHECK(pair.near_peer->stats().unanswered_since == start);

    pair.near.now += 1s;
    pair.near.receive(pair.far.send_payload(*pair.far_peer, ping_message), pair.path);
    pair.near.send_payload(*pair.near_peer, ping_message);
    const PeerStats stats = pair.near_peer->stats();
    CHECK_FALSE(stats.unanswered_since);
    CHECK(stats.last_received == start + 2s);
    CHECK(stats.last_sent == start + 2s);
    CHECK(stats.last_traffic == start + 1s);
    CHECK(stats.traffic.packets_out == 3);
    CHECK(stats.traffic.bytes_out == 2 * 124 + 40);
    CHECK(stats.traffic.inner_bytes_out == 200);
    CHECK(stats.traffic.packets_in == 1);
    CHECK(stats.traffic.bytes_in == 40);
    CHECK(stats.traffic.inner_bytes_in == 0);
    CHECK(pair.far_peer->stats().traffic.inner_bytes_in == 200);
    CHECK(pair.near.take_delivered().empty());
}

TEST_CASE("a peer cannot flood the control plane with OCC messages") {
    DataPlanePair pair;
    for (int turn = 0; turn < 100; ++turn) {
        pair.far.receive(pair.near.send_payload(*pair.near_peer, occ_message(OccType::options_reply, Buffer(5000))));
    }
    const std::vector<Notice> notices = pair.far.take_notices(Notice::Kind::occ_message);
    REQUIRE(notices.size() == 8);
    CHECK(notices[0].bytes.size() == 1024);
    CHECK(notices[0].peer == pair.far_peer->handle());
}

TEST_CASE("a new key loses no packet, and is taken up when the peer uses it, round all the key ids") {
    DataPlanePair pair;
    KeyId current = 0;
    for (int turn = 0; turn < 10; ++turn) {
        const KeyId next = next_key_id(current);
        const Packets straggler = pair.near.send_inner(small_packet());
        install_at_both_ends(pair, next);
        CHECK(sending_key_id(pair.far) == current);
        pair.near_peer->send_with(next);
        CHECK(pair.carry(small_packet()).size() == 1);
        CHECK(pair.far.take_notices(Notice::Kind::first_packet).at(0).key_id == next);
        pair.far.receive(straggler);
        CHECK(pair.far.take_delivered().size() == 1);
        CHECK(sending_key_id(pair.far) == next);
        pair.far.take_notices(Notice::Kind::first_packet);
        current = next;
    }
}

TEST_CASE("a key that is displaced or retired is neither accepted nor sent with") {
    DataPlanePair pair;
    const Packets old = pair.near.send_inner(small_packet());
    install_at_both_ends(pair, 1);
    install_at_both_ends(pair, 2);
    pair.far.receive(old);
    CHECK(pair.far.dropped(Drop::no_key) == 1);
    pair.near_peer->send_with(0);
    CHECK(sending_key_id(pair.near) == 1);
    pair.near_peer->retire_key(1);
    CHECK(sending_key_id(pair.near) == 2);
    pair.far_peer->retire_key(2);
    CHECK(pair.carry(small_packet()).empty());
    CHECK(sending_key_id(pair.far) == 1);
}

TEST_CASE("a key that has carried its quota, both ways together, is reported each second until it is replaced") {
    for (const PeerOptions& options : {PeerOptions{.rekey_bytes = 400}, PeerOptions{.rekey_packets = 4}}) {
        DataPlanePair pair{options};
        const auto reports_after_exchange = [&] {
            pair.carry(small_packet());
            pair.near.receive(pair.far.send_inner(small_packet()));
            return pair.near.take_notices(Notice::Kind::key_worn).size();
        };
        CHECK(reports_after_exchange() == 0);
        CHECK(reports_after_exchange() == 1);
        CHECK(pair.far.take_notices(Notice::Kind::key_worn).size() == 1);
        CHECK(reports_after_exchange() == 0);
        pair.near.now += 1s;
        CHECK(reports_after_exchange() == 1);
        install_at_both_ends(pair, 1);
        pair.near.now += 1s;
        CHECK(reports_after_exchange() == 0);
    }
    DataPlanePair classic{{.format = WireFormat::static_key, .cipher = "BF-CBC", .rekey_packets = 1}};
    classic.carry(small_packet());
    CHECK(classic.near.take_notices(Notice::Kind::key_worn).empty());
}

TEST_CASE("an end raises its sending epoch to the peer's") {
    DataPlanePair pair{{.epoch_format = true}};
    pair.near_peer->channel().sending.key->sealing.reach_epoch(3);
    CHECK(pair.carry(small_packet()).size() == 1);
    CHECK(load64(&pair.far.send_inner(small_packet()).at(0)[1]) == 0x0003'000000000001);
}

TEST_CASE("the tunnel's own packets are not sent into it") {
    const PacketSpec own{.destination = "192.0.2.1", .protocol = udp::protocol, .destination_port = 1194};
    DataPlanePair pair;
    CHECK(pair.carry(own.build()).empty());
    CHECK(pair.carry(own.build()).empty());
    CHECK(pair.near.dropped(Drop::routing_loop) == 2);
    CHECK(pair.near.take_notices(Notice::Kind::routing_loop).size() == 1);
    CHECK(pair.carry(PacketSpec{.destination = "192.0.2.1", .protocol = udp::protocol}.build()).size() == 1);
    CHECK(pair.carry(PacketSpec{.destination = "192.0.2.1", .destination_port = 1194}.build()).size() == 1);
    CHECK(pair.carry(PacketSpec{.protocol = udp::protocol, .destination_port = 1194}.build()).size() == 1);
    CHECK(DataPlanePair{{.allow_recursive_routing = true}}.carry(own.build()).size() == 1);
}

TEST_CASE("client-nat applies to every segment, and to the answers") {
    const NatRule rule{NatRule::Kind::snat, Network::parse("192.168.0.0/24").value(),
                       IpAddress::parse("10.64.0.0").value()};
    DataPlanePair pair{{.client_nat = {rule}}, PeerOptions{}};
    PacketSpec spec{.source = "192.168.0.5", .payload = random_payload(3000)};
    pair.far.receive(pair.near.read_batch({spec.offloaded(1000)}));
    spec.source = "10.64.0.5";
    CHECK(pair.far.device.writes == Packets{spec.offloaded(1000)});
    pair.near.receive(pair.far.send_inner(PacketSpec{.destination = "10.64.0.5"}.build()));
    CHECK(pair.near.take_delivered() == Packets{PacketSpec{.destination = "192.168.0.5"}.build()});
}

TEST_CASE("threads that share a peer use each id once and send in order, while keys and tables change") {
    // Only the peer's send lock protects this.
    struct IdRecorder : Transmitter {
        SendResult send(const Path& /*path*/, std::span<const Run> runs) override {
            for (const Run& run : runs) {
                for (std::size_t at = 0; at < run.data.size(); at += run.stride) {
                    in_order = in_order && load32(&run.data[at + 1]) == ++last_ids[key_id_of(run.data[at])];
                    ++packets;
                }
            }
            return {};
        }
        std::array<std::uint32_t, 8> last_ids{};
        bool in_order = true;
        int packets = 0;
    } recorder;

    DataPlane plane;
    const auto peer = plane.add_peer({}, udp_path(), 0);
    plane.switchboard.add_route(Network::parse("10.8.0.1").value(), *peer);
    const auto work = [&] {
        Forwarder forwarder{plane.switchboard, recorder, plane.device, plane};
        Buffer read = PacketSpec{.payload = Buffer(500)}.offloaded(100);
        const MutableBytes batch = read;
        for (int turn = 0; turn < 500; ++turn) forwarder.from_device({&batch, 1}, plane.now);
    };
    std::array workers{std::thread{work}, std::thread{work}, std::thread{work}};
    for (int turn = 1; turn <= 140; ++turn) {
        peer->send_message(ping_message, recorder, plane.now);
        plane.switchboard.remove_peer(*plane.switchboard.add_peer({}, udp_path(2)));
        if (turn % 20 == 0) peer->install_key(static_cast<KeyId>(turn / 20), data_key(1), 0, 1);
    }
    for (std::thread& worker : workers) worker.join();
    CHECK(recorder.in_order);
    CHECK(recorder.packets == 3 * 500 * 5 + 140);
}

}  // namespace
}  // namespace vpn::test
