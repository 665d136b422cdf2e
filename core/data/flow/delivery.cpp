#include "core/data/flow/delivery.hpp"

#include "core/base/events.hpp"
#include "core/data/notice.hpp"
#include "core/packet/rewriting.hpp"

namespace vpn {
namespace {

// What one peer can make the control plane look at.
constexpr unsigned occ_messages_per_second = 8;
constexpr unsigned new_macs_per_second = 256;
constexpr std::size_t largest_occ_message = 1024;
constexpr std::size_t framing_sample_size = 16;

bool lies_within(Bytes part, Bytes whole) {
    return std::greater_equal{}(part.data(), whole.data()) && std::less{}(part.data(), whole.data() + whole.size());
}

}  // namespace

void Delivery::begin(Channel& channel, const Path& path, Instant now) {
    channel_ = &channel;
    path_ = &path;
    now_ = now;
    checked_source_.reset();
    inner_bytes_before_ = channel.receiving.traffic.inner_bytes_in;
}

void Delivery::end(bool is_report_due) {
    if (channel_->options.line_reports) {
        const bool had_traffic = channel_->receiving.traffic.inner_bytes_in != inner_bytes_before_;
        if (is_report_due && had_traffic) sender_.tend(*channel_, now_, true);
        alarms_.set(*channel_, channel_->receiving, channel_->repairer.next_timeout(), now_);
    }
    sender_.finish();
}

void Delivery::handle_timeout(Channel& channel, Instant now) {
    const std::lock_guard lock{channel.receiving.lock};
    const Path path = channel.whereabouts.path().value_or(Path{});
    begin(channel, path, now);
    const std::size_t from = released_.size();
    channel.repairer.handle_timeout(now, released_);
    deliver_released(from);
    end(false);
}

void Delivery::flush() {
    merger_.flush();
    released_.clear();
}

void Delivery::deliver(MutableBytes payload) {
    const PeerOptions& options = channel_->options;
    if (options.framing == Framing::none && options.fragment.bytes == 0) {
        dispatch(payload);
    } else if (const auto content = unwrap(payload)) {
        dispatch(*content);
        // A packet that was joined or decompressed lies in memory that the next one will use.
        if (!lies_within(*content, payload)) merger_.flush();
    }
}

std::optional<MutableBytes> Delivery::unwrap(MutableBytes payload) {
    std::optional<MutableBytes> content = payload;
    if (channel_->options.fragment.bytes != 0) {
        content = channel_->reassembler.add(payload, now_);
        if (content && content->empty()) return std::nullopt;
    }
    if (content) content = compressor_.unframe(channel_->options.framing, *content, channel_->largest_packet);
    if (!content) refuse_framing(payload);
    return content;
}

void Delivery::dispatch(MutableBytes content) {
    if (is_ping(content)) return;
    if (is_occ(content)) {
        const Bytes message = content.subspan(occ_magic.size());
        notify(Notice::Kind::occ_message, message.first(std::min(message.size(), largest_occ_message)),
               occ_messages_per_second);
    } else if (channel_->options.line_reports && !content.empty() && content.front() == line::marker) {
        read_line_message(content);
    } else {
        deliver_inner(content);
    }
}

void Delivery::read_line_message(MutableBytes content) {
    const std::optional<line::Message> message = line::parse(content);
    if (!message) return channel_->receiving.traffic.count(Drop::malformed);
    const std::size_t from = released_.size();
    std::visit(Overloaded{
                   [&](const line::Report& report) { channel_->line.handle_report(report, now_); },
                   [&](const line::Literal& literal) { deliver_inner(content.last(literal.frame.size())); },
                   [&](const auto& source_or_repair) {
                       channel_->receiving.traffic.packets_repaired +=
                           channel_->repairer.add(source_or_repair, now_ + channel_->line.patience(), released_);
                   },
               },
               *message);
    deliver_released(from);
}

void Delivery::deliver_released(std::size_t from) {
    line::BlockReader& repairer = channel_->repairer;
    if (repairer.memory() > tables_.most_to_hold()) repairer.handle_timeout(never, released_);
    tables_.recount(channel_->receiving.held, repairer.memory());
    for (Buffer& packet : std::span{released_}.subspan(from)) deliver_inner(packet);
}

void Delivery::deliver_inner(MutableBytes bytes) {
    if (tables_.options.tap) return deliver_frame(bytes);
    deliver_packet(bytes);
}

void Delivery::deliver_packet(MutableBytes bytes) {
    // The peer holds the key, so what is no IP packet is most likely one in a framing that we do not expect.
    const auto packet = IpPacket::parse(bytes);
    if (!packet) {
        refuse_framing(bytes);
        return;
    }
    if (const auto& refuser = tables_.options.ipv6_refuser; refuser && !packet->is_v4())
        return refuse_ipv6(*packet, *refuser);
    if (channel_->options.check_source && !owns_source(*packet)) return;
    channel_->adjust(*packet, Heading::out_of_tunnel, false, now_);
    if (channel_->filter && !channel_->filter->passes_from_client(packet->bytes(), now_)) return deny(*packet);
    count_inner(packet->bytes());

    if (tables_.options.client_to_client) {
        if (packet->is_multicast()) {
            relay_to_others(packet->bytes());
        } else if (Channel* other = tables_.routes.find(packet->destination()); other != nullptr && other != channel_) {
            return sender_.relay(*other, packet->bytes(), now_);
        }
    }
    merger_.add(*packet);
}

void Delivery::relay_to_others(Bytes packet) {
    for (const auto& [handle, entry] : tables_.peers) {
        if (handle != channel_->handle) sender_.relay(entry.peer->channel(), packet, now_);
    }
}

void Delivery::refuse_ipv6(const IpPacket& packet, const IpAddress& refuser) {
    if (!packet.is_link_chatter()) channel_->receiving.traffic.count(Drop::no_route);
    if (tables_.options.tap) return;
    if (const Bytes answer = write_no_route(packet, refuser, refusal_); !answer.empty())
        sender_.relay(*channel_, answer, now_);
}

bool Delivery::owns_source(const IpPacket& packet) {
    const IpAddress source = packet.source();
    if (checked_source_ == source) return true;
    if (tables_.routes.find(source) == channel_) {
        checked_source_ = source;
        return true;
    }
    if (packet.is_link_chatter()) return false;
    channel_->receiving.traffic.count(Drop::spoofed_source);
    notify(Notice::Kind::spoofed_source, source.bytes());
    return false;
}

void Delivery::deny(const IpPacket& packet) {
    channel_->receiving.traffic.count(Drop::denied);
    notify(Notice::Kind::denied, packet.destination().bytes());
}

void Delivery::deliver_frame(MutableBytes frame) {
    if (frame.size() < ethernet::header_size) {
        refuse_framing(frame);
        return;
    }
    const bool switching = !tables_.default_peer;
    if (switching && !learn_source(frame)) return;
    if (const auto packet = IpPacket::parse_frame(frame)) {
        if (const auto& refuser = tables_.options.ipv6_refuser; refuser && !packet->is_v4())
            return refuse_ipv6(*packet, *refuser);
        channel_->adjust(*packet, Heading::out_of_tunnel, true, now_);
    }
    count_inner(frame);

    if (switching && tables_.options.client_to_client) {
        const Bytes destination = frame.subspan(ethernet::destination, ethernet::address_size);
        if (is_group_mac(destination)) {
            relay_to_others(frame);
        } else if (Channel* other = tables_.macs.find(destination); other != nullptr && other != channel_) {
            sender_.relay(*other, frame, now_);
            return;
        }
    }
    merger_.add_whole(frame);
}

bool Delivery::learn_source(Bytes frame) {
    const Bytes source = frame.subspan(ethernet::source, ethernet::address_size);
    const auto outcome = tables_.macs.learn(source, *channel_, tables_.options.max_macs_per_peer, now_);
    if (outcome == MacTable::Outcome::learnt) notify(Notice::Kind::mac_learnt, source, new_macs_per_second);
    if (outcome != MacTable::Outcome::refused) return true;
    channel_->receiving.traffic.count(Drop::spoofed_source);
    return false;
}

void Delivery::count_inner(Bytes packet) {
    channel_->receiving.traffic.inner_bytes_in += packet.size();
    channel_->receiving.last_traffic = now_;
}

void Delivery::refuse_framing(Bytes payload) {
    channel_->receiving.traffic.count(Drop::bad_framing);
    notify(Notice::Kind::framing_mismatch, payload.first(std::min(payload.size(), framing_sample_size)));
}

void Delivery::notify(Notice::Kind kind, Bytes bytes, unsigned per_second) {
    channel_->notify(control_, {.kind = kind, .path = *path_}, now_, bytes, per_second);
}

}  // namespace vpn
