#include "core/data/flow/sender.hpp"

#include "core/packet/splitter.hpp"

namespace vpn {
namespace {

/// This much makes a system call worth while, and is sealed and sent while it is still in the cache.
constexpr std::size_t outbox_flush_size = 96 * std::size_t{1024};
/// Room for that and one more read with the overhead of all its segments.
constexpr std::size_t outbox_capacity = 176 * std::size_t{1024};

bool is_addressed_to(const IpPacket& packet, const Path& path) {
    // TCP has its ports where UDP does.
    const Bytes transport = packet.payload();
    return packet.starts_with(path.transport == Transport::udp ? udp::protocol : tcp::protocol) &&
           transport.size() >= udp::header_size && load16(&transport[udp::destination_port]) == path.remote.port &&
           packet.destination() == path.remote.address;
}

}  // namespace

Sender::Sender(Switchboard::Tables& tables, Traffic& strays, Transmitter& transmitter, ControlSink& control,
               Alarms& alarms)
    : tables_{tables},
      strays_{strays},
      control_{control},
      outbox_{transmitter, &control, outbox_capacity},
      outlet_{tables, outbox_, transmitter, alarms} {}

void Sender::from_device(std::span<const MutableBytes> reads, Instant now) {
    if (tables_.default_peer) {
        for (const MutableBytes read : reads) send(tables_.default_peer->channel(), read, now);
    } else {
        for (std::size_t at = 0; at < reads.size(); at += reads_grouped) {
            send_by_peer(reads.subspan(at, std::min(reads_grouped, reads.size() - at)), now);
        }
    }
    finish();
}

void Sender::send_by_peer(std::span<const MutableBytes> reads, Instant now) {
    std::array<Channel*, reads_grouped> targets;
    for (std::size_t index = 0; index < reads.size(); ++index) targets[index] = route(reads[index], now);
    for (std::size_t first = 0; first < reads.size(); ++first) {
        Channel* channel = targets[first];
        if (channel == nullptr) continue;
        for (std::size_t index = first; index < reads.size(); ++index) {
            if (targets[index] != channel) continue;
            send(*channel, reads[index], now);
            targets[index] = nullptr;
        }
    }
}

Channel* Sender::route(MutableBytes read, Instant now) {
    if (read.size() < vnet_header_size + ethernet::header_size) {
        strays_.count(Drop::malformed);
        return nullptr;
    }
    if (tables_.options.tap) return route_frame(read, now);
    const auto packet = IpPacket::parse(read.subspan(vnet_header_size));
    if (packet && packet->is_multicast()) {
        send_to_all(read, now);
        return nullptr;
    }
    Channel* channel = packet ? tables_.routes.find(packet->destination()) : nullptr;
    if (!packet) strays_.count(Drop::malformed);
    if (packet && channel == nullptr && !packet->is_link_chatter()) strays_.count(Drop::no_route);
    return channel;
}

Channel* Sender::route_frame(MutableBytes read, Instant now) {
    const Bytes destination = read.subspan(vnet_header_size + ethernet::destination, ethernet::address_size);
    if (is_group_mac(destination)) {
        send_to_all(read, now);
        return nullptr;
    }
    Channel* channel = tables_.macs.find(destination);
    if (channel == nullptr) strays_.count(Drop::no_route);
    return channel;
}

void Sender::send(Channel& channel, MutableBytes read, Instant now) {
    outlet_.address_to(channel, now);
    Splitter splitter{read, tables_.options.tap, outbox_.largest_tcp_packet()};
    if (splitter.next_size() == 0) {
        outbox_.count(Drop::malformed);
        return;
    }
    if (const auto ip = IpPacket::find(read.subspan(vnet_header_size), tables_.options.tap)) {
        if (loops(channel, *ip, now) || (!outbox_.path() && ip->is_link_chatter())) return;
        if (ip->starts_with(tcp::protocol)) note_tcp(channel, *ip, now);
        if (channel.filter) channel.filter->note_to_client(ip->bytes(), now);
    }
    while (const std::size_t size = splitter.next_size()) {
        const MutableBytes packet = outlet_.reserve(size);
        if (packet.empty()) return;
        splitter.write_next(packet.data());
        commit(channel, packet, now);
    }
    if (outbox_.waiting_bytes() >= outbox_flush_size) outbox_.flush();
}

void Sender::send_to_all(MutableBytes read, Instant now) {
    for (const auto& [handle, entry] : tables_.peers) send(entry.peer->channel(), read, now);
}

void Sender::relay(Channel& channel, Bytes packet, Instant now) {
    outlet_.address_to(channel, now);
    if (channel.filter) channel.filter->note_to_client(packet, now);
    const MutableBytes copy = outlet_.reserve(packet.size());
    if (copy.empty()) return;
    std::copy(packet.begin(), packet.end(), copy.begin());
    commit(channel, copy, now);
}

bool Sender::loops(Channel& channel, const IpPacket& packet, Instant now) {
    const std::optional<Path>& path = outbox_.path();
    if (!path || channel.options.allow_recursive_routing || !is_addressed_to(packet, *path)) return false;
    outbox_.count(Drop::routing_loop);
    channel.notify(control_, {.kind = Notice::Kind::routing_loop, .path = *path}, now);
    return true;
}

void Sender::note_tcp(Channel& channel, const IpPacket& packet, Instant now) {
    const std::optional<Path>& path = outbox_.path();
    if (!path || path->transport != Transport::udp || channel.options.mssfix.bytes == 0) return;
    Channel::Sending& sending = channel.sending;
    if (!tables_.options.tap) sending.flows.note(packet);
    // A flow whose start was not seen began under an earlier connection, on any path.
    if (const bool opens = is_tcp_syn(packet); opens || sending.widest_clamp == 0) {
        const std::size_t clamp = std::min({channel.inner_size(channel.options.mssfix, *path), channel.options.mtu,
                                            opens ? outbox_.largest_tcp_packet() : SIZE_MAX});
        sending.widest_clamp = std::max(sending.widest_clamp, clamp);
    }
    if (now < sending.next_tcp_notice) return;
    sending.next_tcp_notice = now + tcp_notice_interval;
    control_.notice({.peer = channel.handle, .kind = Notice::Kind::tcp_flowing, .path = *path});
}

void Sender::commit(Channel& channel, MutableBytes packet, Instant now) {
    const bool tap = tables_.options.tap;
    const auto ip = IpPacket::find(packet, tap);
    if (ip) channel.adjust(*ip, Heading::into_tunnel, tap, now);
    outlet_.commit(packet, ip);
}

}  // namespace vpn
