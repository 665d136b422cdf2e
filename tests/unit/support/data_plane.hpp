#pragma once

#include "core/data/forwarder.hpp"
#include "core/data/switchboard.hpp"
#include "tests/unit/support/packets.hpp"

namespace vpn::test {

crypto::KeyBlock data_key(unsigned seed = 0);
/// UDP to 192.0.2.1 at this port.
Path udp_path(std::uint16_t port = 1194);
Path tcp_path(LinkId link = 2);

/// A data plane with one worker, which records all that comes out of it.
class DataPlane : public Transmitter, public ControlSink {
public:
    explicit DataPlane(const SwitchboardOptions& options = {});

    /// A peer that sends with slot `send_slot` of data_key(seed), as key 0.
    std::shared_ptr<Peer> add_peer(const PeerOptions& options, const std::optional<Path>& path, int send_slot,
                                   unsigned seed = 0);

    /// These return the tunnel packets that result, without TCP's prefixes.
    Packets read_batch(Packets reads);
    Packets receive(Packets packets, const Path& path = udp_path());
    Packets handle_timeout();
    /// For a packet with nothing left to offload.
    Packets send_inner(Bytes packet) { return read_batch({as_read(packet)}); }
    /// Seals any payload, as a peer that holds the key can.
    Packets send_payload(Peer& peer, Bytes payload);

    Packets take_delivered() { return std::exchange(device.packets, {}); }
    std::vector<Notice> take_notices(Notice::Kind kind);
    [[nodiscard]] std::uint64_t dropped(Drop reason) const { return switchboard.totals().dropped(reason); }

    /// Throws if a run breaks the promises of its type.
    SendResult send(const Path& path, std::span<const Run> runs) override;
    void control_packet(const Path& path, Bytes packet) override;
    void notice(Notice notice) override;

    Instant now{1h};
    Switchboard switchboard;
    RecordingDevice device;
    Forwarder forwarder{switchboard, *this, device, *this};

    SendResult send_result;
    std::vector<Path> send_paths;          ///< one for each call of send()
    std::vector<std::size_t> run_lengths;  ///< in packets
    std::uint64_t last_run_peer = 0;
    Packets control_packets;

private:
    Packets sent_;
    std::vector<Notice> notices_;
};

/// Two data planes that have each other as default peer.
struct DataPlanePair {
    explicit DataPlanePair(const PeerOptions& options = {}, const Path& way = udp_path())
        : DataPlanePair{options, options, way} {}
    DataPlanePair(const PeerOptions& near_options, const PeerOptions& far_options, const Path& way = udp_path());

    /// What the far device gets when the near one gives this packet.
    Packets carry(Bytes packet);

    Path path;
    DataPlane near;
    DataPlane far;
    std::shared_ptr<Peer> near_peer;  ///< the near end's view of the other
    std::shared_ptr<Peer> far_peer;
};

}  // namespace vpn::test
