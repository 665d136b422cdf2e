#include "tests/unit/support/data_plane.hpp"

#include <stdexcept>

#include "core/data/path.hpp"

namespace vpn::test {

crypto::KeyBlock data_key(unsigned seed) {
    return crypto::KeyBlock{random_payload(crypto::KeyBlock::size, 1000 + seed)};
}

Path udp_path(std::uint16_t port) {
    return {1, Transport::udp, {IpAddress::parse("192.0.2.1").value(), port}};
}

Path tcp_path(LinkId link) {
    return {link, Transport::tcp, udp_path().remote};
}

DataPlane::DataPlane(const SwitchboardOptions& options) : switchboard{options} {
    forwarder.set_merging({.tcp = true, .udp = true});
}

std::shared_ptr<Peer> DataPlane::add_peer(const PeerOptions& options, const std::optional<Path>& path, int send_slot,
                                          unsigned seed) {
    auto peer = switchboard.add_peer(options, path);
    peer->install_key(0, data_key(seed), send_slot, 1 - send_slot);
    peer->send_with(0);
    return peer;
}

Packets DataPlane::read_batch(Packets reads) {
    const std::vector<MutableBytes> batch(reads.begin(), reads.end());
    forwarder.from_device(batch, now);
    return std::exchange(sent_, {});
}

Packets DataPlane::receive(Packets packets, const Path& path) {
    std::vector<Arrival> arrivals;
    Buffer stream;
    for (Buffer& packet : packets) {
        if (path.transport == Transport::tcp) {
            Writer{stream}.u16(static_cast<std::uint16_t>(packet.size())).bytes(packet);
        } else {
            arrivals.push_back({path, packet});
        }
    }
    if (!stream.empty()) arrivals.push_back({path, stream});
    forwarder.from_network(arrivals, now);
    return std::exchange(sent_, {});
}

Packets DataPlane::handle_timeout() {
    forwarder.handle_timeout(now);
    return std::exchange(sent_, {});
}

Packets DataPlane::send_payload(Peer& peer, Bytes payload) {
    peer.send_message(payload, *this, now);
    return std::exchange(sent_, {});
}

std::vector<Notice> DataPlane::take_notices(Notice::Kind kind) {
    const auto is_wanted = [&](const Notice& each) { return each.kind == kind; };
    std::vector<Notice> wanted;
    std::copy_if(notices_.begin(), notices_.end(), std::back_inserter(wanted), is_wanted);
    std::erase_if(notices_, is_wanted);
    return wanted;
}

SendResult DataPlane::send(const Path& path, std::span<const Run> runs) {
    send_paths.push_back(path);
    const std::size_t prefix = path.transport == Transport::tcp ? tcp_prefix_size : 0;
    for (const Run& run : runs) {
        if (run.packets() > Run::max_packets || run.data.size() > Run::max_bytes)
            throw std::logic_error{"run too long"};
        run_lengths.push_back(run.packets());
        last_run_peer = run.peer;
        for (std::size_t at = 0; at < run.data.size(); at += run.stride) {
            const Bytes packet = run.data.subspan(at, std::min(run.stride, run.data.size() - at));
            if (prefix != 0 && load16(packet.data()) + prefix != packet.size()) throw std::logic_error{"wrong prefix"};
            sent_.push_back(to_buffer(packet.subspan(prefix)));
        }
    }
    return send_result;
}

void DataPlane::control_packet(const Path& /*path*/, Bytes packet) {
    control_packets.push_back(to_buffer(packet));
}

void DataPlane::notice(Notice notice) {
    notices_.push_back(std::move(notice));
}

DataPlanePair::DataPlanePair(const PeerOptions& near_options, const PeerOptions& far_options, const Path& way)
    : path{way},
      near{{.format = near_options.format}},
      far{{.format = far_options.format}},
      near_peer{near.add_peer(near_options, path, 0)},
      far_peer{far.add_peer(far_options, path, 1)} {
    near.switchboard.set_default_peer(near_peer);
    far.switchboard.set_default_peer(far_peer);
}

Packets DataPlanePair::carry(Bytes packet) {
    far.receive(near.send_inner(packet), path);
    return far.take_delivered();
}

}  // namespace vpn::test
