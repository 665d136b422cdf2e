#include "core/data/flow/channel.hpp"

#include "core/packet/rewriting.hpp"

namespace vpn {
namespace {

/// Peers may have a larger MTU than ours: OpenVPN accepts 1600 whatever its own.
constexpr std::size_t least_accepted_mtu = 1600;
/// OpenVPN's allowance for Ethernet's header and tags.
constexpr std::size_t tap_extra = 32;

}  // namespace

std::optional<Path> Whereabouts::path() const {
    const std::lock_guard lock{mutex_};
    return path_;
}

void Whereabouts::set_path(const std::optional<Path>& path) {
    const std::lock_guard lock{mutex_};
    change_path(path);
    confirmed_ = true;
}

std::optional<Path> Whereabouts::news_from(const Path& arrival) const {
    const std::lock_guard lock{mutex_};
    Path back = arrival;
    // An end that leaves its own address to the kernel goes on doing so, and so survives losing that address.
    if (path_ && path_->local.is_unspecified()) back.local = path_->local;
    if (path_ && back.transport == Transport::tcp && back.same_peer(*path_)) back = *path_;
    if (confirmed_ && path_ == back) return std::nullopt;
    return back;
}

bool Whereabouts::follow(const Path& path) {
    const std::lock_guard lock{mutex_};
    if (path_ == path) return false;
    change_path(path);
    confirmed_ = false;
    return true;
}

void Whereabouts::change_path(const std::optional<Path>& path) {
    if (!path || !path_ || !path->same_peer(*path_)) learnt_until_ = {};
    path_ = path;
}

std::size_t Whereabouts::mtu(Instant now) const {
    const std::lock_guard lock{mutex_};
    if (now >= learnt_until_) return given_mtu_;
    return given_mtu_ == 0 ? learnt_mtu_ : std::min(given_mtu_, learnt_mtu_);
}

void Whereabouts::set_mtu(std::size_t mtu) {
    const std::lock_guard lock{mutex_};
    given_mtu_ = mtu;
}

std::size_t Whereabouts::learn_mtu(std::size_t mtu, Instant now) {
    // The report goes back to an ICMP message, which anyone can forge. Linux stops at about the same size.
    constexpr std::size_t least_credible = 576;
    const std::lock_guard lock{mutex_};
    learnt_mtu_ = std::max(mtu, least_credible);
    learnt_until_ = now + mtu_lifetime;
    return learnt_mtu_;
}

Channel::Channel(PeerHandle peer, PeerOptions peer_options)
    : handle{peer},
      options{std::move(peer_options)},
      policy{options},
      envelope{options, policy.suite},
      largest_packet{std::clamp(options.mtu, least_accepted_mtu, max_ip_packet) + tap_extra},
      line{options.line},
      reassembler{largest_packet + envelope.framing_size} {}

DataKey* Channel::find_key(KeyId key_id) const {
    for (const std::unique_ptr<DataKey>& key : keys) {
        if (key && key->id == key_id) return key.get();
    }
    return nullptr;
}

bool Channel::should_replace(const DataKey& key, bool worn) const {
    if (policy.is_static || &key != keys.front().get()) return false;
    const KeyMileage& out = key.sealing.mileage();
    const KeyMileage& in = key.opening.mileage();
    return worn || (policy.rekey_bytes != 0 && out.bytes + in.bytes >= policy.rekey_bytes) ||
           (policy.rekey_packets != 0 && out.packets + in.packets >= policy.rekey_packets);
}

std::size_t Channel::largest_payload(SizeLimit limit, const Path& path, Instant now) const {
    const std::size_t configured = envelope.largest_payload(limit, path);
    const std::size_t mtu = path.transport == Transport::udp ? whereabouts.mtu(now) : 0;
    if (mtu == 0) return configured;
    return std::min(configured, envelope.largest_payload({mtu, SizeLimit::Of::outer_packet}, path));
}

std::size_t Channel::inner_size(SizeLimit limit, const Path& path) const {
    return envelope.inner_size(envelope.largest_payload(limit, path));
}

std::size_t Channel::largest_tcp_packet(const Path& path, Instant now) const {
    const std::size_t mtu = options.mssfix.bytes != 0 && path.transport == Transport::udp ? whereabouts.mtu(now) : 0;
    return mtu != 0 ? inner_size({mtu, SizeLimit::Of::outer_packet}, path) : SIZE_MAX;
}

void Channel::adjust(const IpPacket& packet, Heading heading, bool tap, Instant now) const {
    if (!options.client_nat.empty()) translate_addresses(packet, options.client_nat, heading);
    if (options.mssfix.bytes == 0 || !is_tcp_syn(packet)) return;

    SizeLimit limit = options.mssfix;
    const std::size_t extra = tap ? tap_extra : 0;
    if (limit.of == SizeLimit::Of::inner_packet) limit.bytes += extra;
    const std::size_t inner = envelope.inner_size(largest_payload(limit, whereabouts.path().value_or(Path{}), now));
    clamp_mss(packet, std::max(inner, extra) - extra);
}

void Channel::notify(ControlSink& control, Notice notice, Instant now, Bytes bytes, unsigned per_second) {
    const std::lock_guard lock{allowances_lock_};
    Allowance& allowance = allowances_[static_cast<std::size_t>(notice.kind)];
    if (now >= allowance.until) allowance = {.until = now + 1s};
    if (allowance.used >= per_second) return;
    ++allowance.used;
    notice.peer = handle;
    notice.bytes = to_buffer(bytes);
    control.notice(std::move(notice));
}

}  // namespace vpn
