#include "core/access/filter.hpp"

#include <algorithm>
#include <bit>

#include "crypto/random.hpp"

namespace vpn {
namespace {

bool is_of_service(const FlowKey& key, AccessRule::Service service) {
    using enum AccessRule::Service;
    switch (service) {
        case any: return true;
        case tcp: return key.protocol == tcp::protocol;
        case udp: return key.protocol == udp::protocol;
        case tcp_and_udp: return key.protocol == tcp::protocol || key.protocol == udp::protocol;
        case icmp: break;
    }
    return key.protocol == (key.version == 4 ? icmp::protocol : icmpv6::protocol);
}

/// For a connection whose start was not seen, as when the client has reconnected since: hosts dial from ports of
/// 32768 and above, and services listen below.
bool seems_dialled_from_afar(const FlowKey& key) {
    constexpr std::uint16_t first_dialling_port = 32768;
    return key.protocol == tcp::protocol && key.near_port < first_dialling_port && key.far_port >= first_dialling_port;
}

bool is_for_a_group(const FlowKey& key) {
    return key.version == 4 ? key.near.low >> 28 == 0xe : key.near.high >> 56 == 0xff;
}

FlowKey datagram_of(FlowKey key, std::uint32_t fragment_id) {
    key.near_port = static_cast<std::uint16_t>(fragment_id >> 16);
    key.far_port = static_cast<std::uint16_t>(fragment_id);
    return key;
}

}  // namespace

std::size_t AccessFilter::Hash::operator()(const FlowKey& key) const {
    return crypto::keyed_hash(std::bit_cast<std::array<std::uint8_t, sizeof key>>(key));
}

void AccessFilter::set_rules(std::span<const AccessRule> rules) {
    const std::lock_guard lock{mutex_};
    if (std::ranges::equal(rules, rules_, {}, {}, &Rule::given)) return;
    rules_.clear();
    for (const AccessRule& rule : rules) {
        rules_.push_back(
            {rule, AddressBits::of(rule.network.address.bytes()), AddressBits::of(rule.network.last().bytes())});
    }
    for (Flows* flows : {&recent_, &older_}) {
        for (auto& [key, flow] : *flows) flow.is_allowed.reset();
    }
}

bool AccessFilter::passes_from_client(Bytes packet, Instant now) {
    PacketFacts facts;
    if (!facts.read(packet, Heading::out_of_tunnel)) return false;
    const std::lock_guard lock{mutex_};
    if (!passes(facts, now)) return false;
    if (facts.fragment_id && facts.kind != PacketFacts::Kind::later_fragment) {
        fragmented_[next_fragmented_++ % fragmented_.size()] = datagram_of(facts.flow, *facts.fragment_id);
    }
    return true;
}

bool AccessFilter::passes(const PacketFacts& packet, Instant now) {
    using enum PacketFacts::Kind;
    const FlowKey& key = packet.flow;
    if (packet.kind == later_fragment) {
        // Its port is 0, which only a rule without ports takes in.
        return std::ranges::count(fragmented_, datagram_of(key, packet.fragment_id.value())) > 0 || rules_allow(key);
    }
    if (packet.kind == error) return is_about_open_flow(packet, now) || rules_allow(key);
    Flow* flow = find(key, now);
    if (flow == nullptr) {
        if (!rules_allow(key)) return false;
        flow = &remember(key, {.is_allowed = true});
    }
    if (!is_allowed(key, *flow) && (!flow->is_invited || packet.kind == opener)) return false;
    if (packet.kind == opener && key.protocol == tcp::protocol) flow->is_invited = false;  // the ports serve anew
    flow->last_seen = now;
    return true;
}

bool AccessFilter::is_about_open_flow(const PacketFacts& error, Instant now) {
    PacketFacts quoted;
    if (!quoted.read(error.quoted, Heading::into_tunnel)) return false;
    if (quoted.flow.far != error.flow.far || quoted.flow.version != error.flow.version) return false;
    Flow* flow = find(quoted.flow, now);
    return flow != nullptr && (flow->is_invited || is_allowed(quoted.flow, *flow));
}

void AccessFilter::note_to_client(Bytes packet, Instant now) {
    using enum PacketFacts::Kind;
    PacketFacts facts;
    if (!facts.read(packet, Heading::into_tunnel) || facts.kind == error || facts.kind == later_fragment) return;
    const FlowKey& key = facts.flow;
    if (is_for_a_group(key)) return;  // nobody answers from such an address, and every client's table would fill
    const std::lock_guard lock{mutex_};
    Flow* flow = find(key, now);
    if (flow == nullptr) flow = &remember(key, {.is_invited = facts.kind == plain || seems_dialled_from_afar(key)});
    flow->is_invited = flow->is_invited || facts.kind == opener;
    flow->last_seen = now;
}

bool AccessFilter::rules_allow(const FlowKey& key) const {
    return std::ranges::any_of(rules_, [&](const Rule& rule) {
        return rule.first <= key.far && key.far <= rule.last && rule.given.first_port <= key.far_port &&
               key.far_port <= rule.given.last_port && rule.given.network.address.is_v4() == (key.version == 4) &&
               is_of_service(key, rule.given.service);
    });
}

bool AccessFilter::is_allowed(const FlowKey& key, Flow& flow) const {
    if (!flow.is_allowed) flow.is_allowed = rules_allow(key);
    return *flow.is_allowed;
}

AccessFilter::Flow* AccessFilter::find(const FlowKey& key, Instant now) {
    if (latest_ == nullptr || latest_->first != key) {
        if (const auto found = recent_.find(key); found != recent_.end()) {
            latest_ = &*found;
        } else if (const auto node = older_.extract(key)) {
            remember(key, node.mapped());
        } else {
            return nullptr;
        }
    }
    Flow& flow = latest_->second;
    return key.protocol == tcp::protocol || now < flow.last_seen + longest_silence ? &flow : nullptr;
}

AccessFilter::Flow& AccessFilter::remember(const FlowKey& key, const Flow& flow) {
    if (recent_.size() >= flows_per_generation) older_ = std::exchange(recent_, {});
    latest_ = &*recent_.insert_or_assign(key, flow).first;
    return latest_->second;
}

}  // namespace vpn
