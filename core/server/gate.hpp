#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"
#include "core/control/session.hpp"
#include "crypto/digest.hpp"

namespace vpn {

/// Meets packets that belong to no session. Over UDP it keeps nothing about a stranger until the stranger has shown,
/// by returning a cookie, that it receives at its address. With a wrapping key, whoever lacks the key gets no reply.
class Gate {
public:
    /// A session is worth starting.
    struct Pass {
        Session::Setup setup;
        std::optional<AnsweredReset> resumes;  ///< if the client's reset was answered statelessly
        Buffer key_metadata;                   ///< of a tls-crypt-v2 client's key: its type byte, then its bytes
    };

    Gate(const Config& config, const Keys& keys, Transmitter& transmitter);

    /// After a reload. Both must outlive the gate, or the next such call.
    void reconfigure(const Config& config, const Keys& keys);
    std::optional<Pass> handle_packet(const Path& path, Bytes wire, Instant now, UnixTime unix_now);
    /// For a session that we open ourselves. Nothing if each client has a wrapping key of its own.
    [[nodiscard]] std::optional<Session::Setup> invitation(const Path& path, UnixTime unix_now) const;

private:
    struct Opened {
        Unwrapped content;
        std::shared_ptr<Wrapping> wrapping;
        Buffer key_metadata;
    };
    /// A slot of a table that forgets on collision, so its size is fixed whatever arrives.
    struct SourceBudget {
        std::uint64_t source = 0;
        Throttle replies;
    };

    [[nodiscard]] Session::Setup setup(const Path& path, const SessionId& id, std::shared_ptr<Wrapping> wrapping,
                                       ReplayId last_sent) const;
    [[nodiscard]] std::optional<Opened> open(const ControlHead& head, Bytes wire) const;
    [[nodiscard]] bool takes_client_key(const Path& path, Bytes metadata, UnixTime unix_now) const;
    std::optional<Pass> handle_reset(const Path& path, Bytes wire, const Opened& opened, Instant now,
                                     UnixTime unix_now);
    std::optional<Pass> handle_cookie(const Path& path, const Opened& opened, Instant now, UnixTime unix_now);
    /// The reset that we answered with the cookie that this packet returns.
    std::optional<AnsweredReset> reset_behind(const ControlPacket& packet, const Path& path, Instant now);
    SessionId cookie(const Path& path, const AnsweredReset& reset, Instant when);
    bool seen_before(Bytes wire);
    Throttle& reply_budget(const IpAddress& source);
    void explain(const Path& path, Bytes wire, Instant now);

    const Config* config_ = nullptr;
    const Keys* keys_ = nullptr;
    Transmitter& transmitter_;
    std::shared_ptr<Wrapping> shared_wrapping_;  ///< null if only tls-crypt-v2 clients are served
    crypto::Hmac cookie_signer_;
    std::vector<std::uint64_t> recent_resets_;
    std::vector<SourceBudget> budgets_;
    std::optional<Throttle> all_replies_;
    Throttle explanations_{200ms, 5};
};

/// What counts as one sender: an IPv4 address, or an IPv6 /64.
IpAddress sender_of(const IpAddress& address);

std::optional<Throttle> throttle_for(const std::optional<RateLimitConfig>& limit);

/// Bounds what is held for those who have not authenticated, in all and for each sender, so that one sender cannot
/// crowd out the rest. Ids must rise with time.
class WaitingRoom {
public:
    using Id = std::uint64_t;

    struct Limits {
        std::size_t total;
        std::size_t per_sender;
        Duration protection;  ///< nobody is put out sooner, or in a rush no handshake would ever finish
    };
    struct Decision {
        bool admitted;
        std::optional<Id> evict;  ///< the caller removes this one
    };

    explicit WaitingRoom(const Limits& limits) : limits_{limits} {}

    [[nodiscard]] bool has_room(const IpAddress& sender) const;
    [[nodiscard]] Decision make_room(const IpAddress& sender, Instant now) const;
    void add(Id id, const IpAddress& sender, Instant now);
    /// An unknown id is passed over.
    void remove(Id id);

    [[nodiscard]] bool contains(Id id) const { return seats_.contains(id); }
    /// Who has waited longest, and since when.
    [[nodiscard]] std::optional<std::pair<Id, Instant>> oldest() const;

private:
    struct Seat {
        IpAddress sender;
        Instant since;
    };

    Limits limits_;
    std::map<Id, Seat> seats_;
    std::map<IpAddress, std::set<Id>> by_sender_;
};

}  // namespace vpn
