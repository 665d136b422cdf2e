#include "core/server/gate.hpp"

#include "core/base/log.hpp"
#include "core/control/mismatch.hpp"
#include "crypto/key_file.hpp"
#include "crypto/random.hpp"

namespace vpn {
namespace {

/// A cookie is good in the period that it was made in and in the next two.
constexpr Duration cookie_period = 30s;
constexpr int cookie_periods = 3;

constexpr std::size_t remembered_resets = 16384;
constexpr std::size_t tracked_sources = 4096;
/// Replies to one source that has not come back with its cookie.
constexpr int reply_burst = 100;
constexpr Duration reply_interval = 100ms;

/// Type 1, two bytes long, flag 1: "send your wrapped key again".
constexpr std::array<std::uint8_t, 6> resend_key_request{0, 1, 0, 2, 0, 1};

/// Only the packet that follows our reset may open a session.
bool may_return_cookie(const ControlPacket& packet) {
    return !packet.acks.empty() && packet.id <= last_reset_id + 1 &&
           std::all_of(packet.acks.begin(), packet.acks.end(), [](MessageId id) { return id <= 1; });
}

}  // namespace

IpAddress sender_of(const IpAddress& address) {
    return address.is_v4() ? address : address.masked(64);
}

Gate::Gate(const Config& config, const Keys& keys, Transmitter& transmitter)
    : transmitter_{transmitter},
      cookie_signer_{crypto::Digest::sha256(), crypto::random_bytes<32>()},
      recent_resets_(remembered_resets),
      budgets_(tracked_sources) {
    reconfigure(config, keys);
}

void Gate::reconfigure(const Config& config, const Keys& keys) {
    const WrapKeys& wrap = keys.wrapping(config.link);
    const bool only_v2 = wrap.kind == WrapKeys::Kind::none && wrap.v2_server_key;
    shared_wrapping_ = only_v2 ? nullptr : Wrapping::configured(wrap, config.data.digest);
    all_replies_ = throttle_for(config.server.first_reply_limit);
    config_ = &config;
    keys_ = &keys;
}

std::optional<Session::Setup> Gate::invitation(const Path& path, UnixTime unix_now) const {
    if (!shared_wrapping_) return std::nullopt;
    return setup(path, random_session_id(), shared_wrapping_, {0, static_cast<std::uint32_t>(unix_now)});
}

Session::Setup Gate::setup(const Path& path, const SessionId& id, std::shared_ptr<Wrapping> wrapping,
                           ReplayId last_sent) const {
    return {.as_server = true,
            .path = path,
            .local_id = id,
            .tls = keys_->tls,
            .wrapping = std::move(wrapping),
            .last_sent = last_sent};
}

std::optional<Gate::Opened> Gate::open(const ControlHead& head, Bytes wire) const {
    std::shared_ptr<Wrapping> wrapping = shared_wrapping_;
    Buffer metadata;
    if (head.carries_client_key()) {
        const crypto::GuardedKey& server_key = keys_->wrapping(config_->link).v2_server_key;
        const Bytes wrapped = crypto::trailing_wrapped_key(wire);
        const auto client_key = server_key ? crypto::unwrap_client_key(*server_key, wrapped) : std::nullopt;
        wrapping = client_key ? Wrapping::tls_crypt(client_key->key, true) : nullptr;
        if (client_key) metadata = client_key->metadata;
        wire = wire.first(wire.size() - wrapped.size());
    }
    auto content = wrapping ? wrapping->unwrap(wire) : std::nullopt;
    if (!content) return std::nullopt;
    return Opened{std::move(*content), std::move(wrapping), std::move(metadata)};
}

bool Gate::takes_client_key(const Path& path, Bytes metadata, UnixTime unix_now) const {
    const int days = config_->tls.max_client_key_days;
    const std::optional<UnixTime> made = crypto::timestamp_in(metadata);
    if (days == 0 || (made && *made >= unix_now - days * crypto::seconds_per_day)) return true;
    log::limited(log::Level::warning, "{}: its tls-crypt-v2 key {} tls-crypt-v2-max-age; give it a new one",
                 path.remote, made ? "is older than" : "has no timestamp for");
    return false;
}

std::optional<Gate::Pass> Gate::handle_packet(const Path& path, Bytes wire, Instant now, UnixTime unix_now) {
    const auto head = ControlHead::peek(wire);
    const auto opened = head && head->key_id == 0 ? open(*head, wire) : std::nullopt;
    if (!opened) {
        explain(path, wire, now);
        return std::nullopt;
    }
    if (head->carries_client_key() && !takes_client_key(path, opened->key_metadata, unix_now)) return std::nullopt;
    // A client's second reset acknowledges ours, like any other packet that returns the cookie.
    const bool on_udp = path.transport == Transport::udp;
    if (on_udp && (head->is_client_reset() || !head->is_reset())) {
        if (auto pass = handle_cookie(path, *opened, now, unix_now)) return pass;
    }
    if (!head->is_client_reset()) return std::nullopt;
    return handle_reset(path, wire, *opened, now, unix_now);
}

std::optional<Gate::Pass> Gate::handle_reset(const Path& path, Bytes wire, const Opened& opened, Instant now,
                                             UnixTime unix_now) {
    const auto& [reset, replay_id] = opened.content;
    if (reset.id > last_reset_id) {
        log::limited(log::Level::warning, "{}: its first packet has the id {}, and not 0", path.remote, reset.id);
        return std::nullopt;
    }
    // A client wraps each repeat afresh, so the same bytes again are somebody's recording.
    if (replay_id && seen_before(wire)) return std::nullopt;

    const auto time = static_cast<std::uint32_t>(unix_now);
    const bool has_own_key = reset.head.carries_client_key();
    const bool stateless = path.transport == Transport::udp && (!has_own_key || replay_id.value().offers_resend());
    if (!stateless) {
        if (path.transport == Transport::udp && config_->tls.wrappings.at(config_->link.wrapping).force_cookie) {
            log::limited(log::Level::warning, "{}: too old for tls-crypt-v2 force-cookie; update it", path.remote);
            return std::nullopt;
        }
        return Pass{setup(path, random_session_id(), opened.wrapping, {0, time}), std::nullopt, opened.key_metadata};
    }

    if (!reply_budget(path.remote.address).allows(now) || (all_replies_ && !all_replies_->allows(now))) {
        log::limited(log::Level::warning, "too many first packets, as from {}; some go unanswered", path.remote);
        return std::nullopt;
    }
    const ControlPacket reply{{Opcode::server_reset, 0, cookie(path, {reset.head.sender, reset.id}, now)},
                              {reset.id},
                              reset.head.sender,
                              0,
                              has_own_key ? to_buffer(resend_key_request) : Buffer{}};
    send_packet(transmitter_, path, opened.wrapping->wrap(reply, {1, time}));
    return std::nullopt;
}

std::optional<Gate::Pass> Gate::handle_cookie(const Path& path, const Opened& opened, Instant now, UnixTime unix_now) {
    const ControlPacket& packet = opened.content.packet;
    if (!may_return_cookie(packet)) return std::nullopt;
    const auto reset = reset_behind(packet, path, now);
    if (!reset) return std::nullopt;
    // One reply earns one refund, however often its cookie comes back.
    if (!seen_before(packet.receiver)) {
        reply_budget(path.remote.address).refund();
        if (all_replies_) all_replies_->refund();
    }
    return Pass{setup(path, packet.receiver, opened.wrapping, {1, static_cast<std::uint32_t>(unix_now)}), reset,
                opened.key_metadata};
}

std::optional<AnsweredReset> Gate::reset_behind(const ControlPacket& packet, const Path& path, Instant now) {
    for (AnsweredReset reset{packet.head.sender}; reset.id <= last_reset_id; ++reset.id) {
        for (int age = 0; age < cookie_periods; ++age) {
            if (crypto::equal_secrets(packet.receiver, cookie(path, reset, now - age * cookie_period))) return reset;
        }
    }
    return std::nullopt;
}

SessionId Gate::cookie(const Path& path, const AnsweredReset& reset, Instant when) {
    Buffer subject;
    Writer{subject}
        .u64(static_cast<std::uint64_t>(when.time_since_epoch() / cookie_period))
        .bytes(reset.client)
        .u32(reset.id)
        .u16(path.remote.port)
        .bytes(path.remote.address.bytes());
    std::array<std::uint8_t, 32> tag{};
    cookie_signer_.sign({subject}, tag);
    return Reader{tag}.array<sizeof(SessionId)>();
}

bool Gate::seen_before(Bytes wire) {
    const std::uint64_t hash = crypto::keyed_hash(wire);
    return std::exchange(recent_resets_[hash % recent_resets_.size()], hash) == hash;
}

Throttle& Gate::reply_budget(const IpAddress& source) {
    const std::uint64_t hash = crypto::keyed_hash(sender_of(source).bytes());
    SourceBudget& budget = budgets_[hash % budgets_.size()];
    if (budget.source != hash) budget = {hash, Throttle{reply_interval, reply_burst}};
    return budget.replies;
}

void Gate::explain(const Path& path, Bytes wire, Instant now) {
    if (!explanations_.allows(now)) return;
    if (const auto why = explain_control_packet(wire, *config_, *keys_, keys_->wrapping(config_->link))) {
        log::limited(log::Level::warning, "{}: {}", path.remote, *why);
    }
}

std::optional<Throttle> throttle_for(const std::optional<RateLimitConfig>& limit) {
    if (!limit || limit->count <= 0) return std::nullopt;
    return Throttle{Duration{limit->period} / limit->count, limit->count};
}

bool WaitingRoom::has_room(const IpAddress& sender) const {
    const auto own = by_sender_.find(sender);
    return seats_.size() < limits_.total && (own == by_sender_.end() || own->second.size() < limits_.per_sender);
}

WaitingRoom::Decision WaitingRoom::make_room(const IpAddress& sender, Instant now) const {
    if (has_room(sender)) return {true};
    const auto own = by_sender_.find(sender);
    const bool over_share = own != by_sender_.end() && own->second.size() >= limits_.per_sender;
    const Id candidate = over_share ? *own->second.begin() : seats_.begin()->first;
    if (now < seats_.at(candidate).since + limits_.protection) return {false};
    return {true, candidate};
}

void WaitingRoom::add(Id id, const IpAddress& sender, Instant now) {
    if (seats_.emplace(id, Seat{sender, now}).second) by_sender_[sender].insert(id);
}

void WaitingRoom::remove(Id id) {
    const auto seat = seats_.extract(id);
    if (seat.empty()) return;
    const auto own = by_sender_.find(seat.mapped().sender);
    own->second.erase(id);
    if (own->second.empty()) by_sender_.erase(own);
}

std::optional<std::pair<WaitingRoom::Id, Instant>> WaitingRoom::oldest() const {
    if (seats_.empty()) return std::nullopt;
    return std::pair{seats_.begin()->first, seats_.begin()->second.since};
}

}  // namespace vpn
