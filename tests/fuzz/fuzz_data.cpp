// A server's data plane, fed by strangers, by its device, and by a client that holds the key.
// Four bytes choose the options. Then come steps: a kind, a 16-bit length and that many bytes.

#include "core/data/flow/channel.hpp"
#include "core/data/path.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/data_plane.hpp"

namespace vpn::test {
namespace {

struct Setup {
    explicit Setup(Reader& input) {
        const std::array<PeerOptions, 8> suites{{
            {},
            {.cipher = "CHACHA20-POLY1305", .peer_id = 2},
            {.peer_id = 2, .epoch_format = true},
            {.cipher = "AES-128-CBC", .peer_id = 2},
            {.cipher = "AES-128-CFB", .digest = "none"},
            {.cipher = "none", .digest = "none", .peer_id = 2},
            {.format = WireFormat::static_key, .cipher = "AES-128-CBC", .digest = "none"},
            {.format = WireFormat::static_key, .cipher = "none", .digest = "none"},
        }};
        const std::size_t suite = input.u8() % suites.size();
        sealing = peer = suites[suite];
        is_authenticated = suite < 4;
        peer.framing = static_cast<Framing>(input.u8() % (static_cast<int>(Framing::lz4_v2) + 1));
        peer.fragment = {input.u8(), SizeLimit::Of::outer_packet};
        const std::uint8_t flags = input.u8();
        peer.compress = (flags & 1) != 0;
        peer.mssfix = {flags * std::size_t{6}, SizeLimit::Of::outer_packet};
        peer.may_float = peer.check_source = true;
        switchboard = {.format = peer.format,
                       .tap = (flags & 2) != 0,
                       .client_to_client = (flags & 4) != 0,
                       .max_macs_per_peer = 2};
        path = (flags & 8) != 0 ? tcp_path() : udp_path();
    }

    PeerOptions peer;
    PeerOptions sealing;  ///< without framing, so that the client's payloads are wholly the fuzzer's
    SwitchboardOptions switchboard;
    Path path;
    bool is_authenticated = false;
};

class Scene {
public:
    explicit Scene(Setup setup) : setup_{std::move(setup)} {
        server_.switchboard.add_route(own_network_, *at_server_);
        server_.switchboard.add_route(Network::parse("::/1").value(), *at_server_);
        const auto neighbour = server_.add_peer({.format = setup_.peer.format, .cipher = "none"}, udp_path(3), 1, 3);
        server_.switchboard.add_route(Network::parse("10.9.0.0/16").value(), *neighbour);
    }

    void step(std::uint8_t kind, Bytes bytes) {
        const int detail = kind >> 3;
        const Path way = detail == 0 ? setup_.path : udp_path(static_cast<std::uint16_t>(detail));
        switch (kind & 7) {
            case 0: seal(bytes); break;
            case 1: server_.receive(held_, way); break;
            case 2: receive_raw(bytes, way); break;
            case 3: receive_stream(bytes); break;
            case 4: server_.read_batch({to_buffer(bytes)}); break;
            case 5: server_.now += Seconds{detail * detail}; break;
            case 6: change_keys(detail); break;
            default: held_.clear();
        }
        Packets all_delivered = server_.take_delivered();
        if (setup_.is_authenticated && (kind & 7) <= 3) {
            require(all_delivered.size() <= undelivered_);  // Any more are forged or replayed.
            undelivered_ -= all_delivered.size();
        }
        if (setup_.switchboard.tap) return;
        for (Buffer& delivered : all_delivered) {
            const IpAddress source = IpPacket::parse(delivered).value().source();
            require(own_network_.contains(source) || (!source.is_v4() && source.octets[0] < 0x80));
        }
    }

private:
    void seal(Bytes payload) {
        for (Buffer& packet : client_.send_payload(*at_client_, payload)) held_.push_back(std::move(packet));
        ++undelivered_;
    }

    void receive_raw(Bytes bytes, const Path& way) {
        Buffer datagrams = to_buffer(bytes);
        const Arrival arrival{way, datagrams, bytes.empty() ? std::size_t{0} : bytes.back()};
        server_.forwarder.from_network({&arrival, 1}, server_.now);
    }

    void receive_stream(Bytes bytes) {
        Buffer buffer(tcp_prefix_size + max_tcp_packet);
        buffer.resize(deframer_.restore(buffer));
        Writer{buffer}.bytes(bytes);
        if (const auto frames = deframer_.take_frames(buffer)) {
            const Arrival arrival{tcp_path(), *frames};
            server_.forwarder.from_network({&arrival, 1}, server_.now);
        } else {
            deframer_ = TcpDeframer{};
        }
    }

    void change_keys(int detail) {
        const auto key_id = static_cast<KeyId>(detail & 7);
        if (detail < 8) {
            at_server_->install_key(key_id, data_key(key_id), 1, 0);
            at_client_->install_key(key_id, data_key(key_id), 0, 1);
            at_client_->send_with(key_id);
            undelivered_ += held_.size();  // The same key may come again here, with a fresh replay window.
        } else if (detail < 16) {
            at_server_->retire_key(key_id);
        } else {
            at_client_->channel().sending.key->sealing.reach_epoch(static_cast<std::uint32_t>(detail - 16));
        }
    }

    Setup setup_;
    Network own_network_ = Network::parse("10.8.0.0/24").value();
    DataPlane server_{setup_.switchboard};
    DataPlane client_;
    std::shared_ptr<Peer> at_server_ = server_.add_peer(setup_.peer, setup_.path, 1);
    std::shared_ptr<Peer> at_client_ = client_.add_peer(setup_.sealing, udp_path(), 0);
    Packets held_;  ///< sealed by the client, to be delivered any number of times
    std::size_t undelivered_ = 0;
    TcpDeframer deframer_;
};

}  // namespace
}  // namespace vpn::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    vpn::test::rewind_randomness();
    vpn::Reader input{{data, size}};
    vpn::test::Scene scene{vpn::test::Setup{input}};
    for (int steps = 0; steps < 100 && input.remaining() > 0; ++steps) {
        const std::uint8_t kind = input.u8();
        const std::size_t length = input.u16();
        scene.step(kind, input.take(std::min(length, input.remaining())));
    }
    return 0;
}
