#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "core/base/time.hpp"
#include "core/data/path.hpp"

namespace vpn {

namespace crypto {
struct PeerIdentity;
struct SignatureJob;
}  // namespace crypto
struct Config;
struct Keys;
struct Notice;
class Peer;
class Switchboard;

/// Where to dial after an attempt has failed.
enum class Advance : std::uint8_t { same_address, next_address, next_remote };

/// What a Peering tells its owner.
namespace peering {

/// The tunnel carries traffic. It comes again after each reconnection, perhaps with other pushed options.
struct Connected {
    std::shared_ptr<const Config> config;  ///< with what the server pushed
    Path path;
    std::string cipher;
    std::shared_ptr<const crypto::PeerIdentity> identity;  ///< null with a static key
};

/// The server has our login and says nothing: it may be checking it, have refused it in silence, or be gone. The
/// handshake waits `until` then. Dial again beside it; if the same server answers that, the wait has ended.
struct Delayed {
    std::string reason;
    Instant until;
};

/// The delayed handshake goes on, and any attempt beside it has been dropped. Stop dialling.
struct Resumed {
    Path path;
};

/// The handshake is over, but the peer's settings seem to differ from ours. Connected follows if a packet gets through.
struct InDoubt {
    std::string reason;
};

/// Data goes out and nothing comes back. Dial a new link, and leave the old one open in case it recovers.
struct Stalled {};

/// The stalled link answers again, and any attempt beside it has been dropped. Stop dialling.
struct Recovered {};

/// Nothing uses this link any more. Close it, unless it is a listening socket.
struct LinkUnused {
    LinkId link;
};

/// Only with `tls-verify`: call approve_server(). No credentials are sent before that.
struct VerifyServer {
    std::shared_ptr<const crypto::PeerIdentity> identity;
    Path path;
};

/// A handshake needs a user name and password and has none: give the Credentials some, and call handle_timeout().
struct NeedLogin {};

/// A handshake waits for the holder of our key: give the job its reply, and call handle_signed().
struct NeedSignature {
    std::weak_ptr<crypto::SignatureJob> job;
    std::uint64_t session = 0;
    bool is_rekey = false;  ///< of a client that the server has let in
};

/// The server wants something from the user while authentication is pending.
struct Challenge {
    enum class Kind { text, url } kind;  ///< text is answered with answer_challenge(); a url is only shown
    std::string prompt;
    bool echo = false;
};

/// "CRV1:flags:state:user:prompt": log in again as `user`, with the password "CRV1::state::answer".
struct DynamicChallenge {
    std::string state;
    std::string user;
    std::string prompt;
    bool echo = false;
    std::string raw;  ///< whole, as management clients want it
};

/// An attempt, or the connection, is over.
struct Ended {
    enum class Cause {
        no_answer,    ///< connect-timeout passed in silence
        link_lost,    ///< the TCP connection closed
        tls_failed,   ///< a certificate was refused by either end, or the handshake timed out
        bad_push,     ///< the server's options or cipher cannot be used
        auth_failed,  ///< the login was rejected, and has been forgotten
        restart,      ///< ping-restart, an exit notice, RESTART, a temporary refusal or a stale token: dial again
        halt,         ///< the server said HALT
        idle,         ///< ping-exit, inactive or session-timeout: exit
    };

    Cause cause;
    std::string reason;  ///< one sentence for the user
    Advance advance = Advance::next_address;
    std::optional<Seconds> backoff;
    std::optional<DynamicChallenge> challenge;  ///< only with auth_failed
    bool still_connected = false;               ///< only an attempt beside a stalled connection ended
    bool still_trying = false;                  ///< only the old connection ended; the attempt beside it goes on
    bool wants_new_login = false;               ///< a RESTART that did not say to keep the password
};

using Event = std::variant<Connected, Delayed, Resumed, InDoubt, Stalled, Recovered, LinkUnused, VerifyServer,
                           NeedLogin, NeedSignature, Challenge, Ended>;

}  // namespace peering

/// The protocol's end of a tunnel: a TLS client, a TLS server, or either end of a static-key tunnel. It is handed
/// links, whoever dialled them, and never decides where or when to try again; the Tunnel does, from its events.
/// After every call, drain poll_event() and re-arm the timer from next_timeout().
class Peering {
public:
    /// All of it must outlive the peering.
    struct Wiring {
        const Config& config;
        const Keys& keys;
        Switchboard& switchboard;
        Transmitter& transmitter;
        UnixTime unix_time_at_boot;  ///< the wall clock at Instant{}, for wire timestamps
    };

    virtual ~Peering() = default;

    /// Starts an attempt on a link that we dialled for config.connections[entry], in place of any earlier attempt.
    /// A listening end need not call anything for UDP.
    virtual void handle_dialled(const Path& path, std::size_t entry, Instant now) = 0;
    /// A listening end accepted a TCP connection.
    virtual void handle_accepted(const Path& path, Instant now) = 0;
    virtual void handle_link_down(LinkId link, Instant now) = 0;
    virtual void handle_packet(const Path& path, Bytes packet, Instant now) = 0;
    virtual void handle_notice(const Notice& notice, Instant now) = 0;
    /// An address or route changed, or the machine woke: tells the peer where we are, and checks that it answers.
    virtual void handle_network_change(Instant /*now*/) {}
    virtual void handle_timeout(Instant now) = 0;
    virtual void handle_signed(std::uint64_t /*session*/, Instant now) { handle_timeout(now); }

    /// Asks the peer for an answer, and goes on asking until one comes.
    virtual void check_path(Instant /*now*/) {}
    /// Whether the peer has been heard since check_path().
    [[nodiscard]] virtual bool is_path_checked() const { return true; }

    /// The verdict counts only for a handshake that waits with this very identity.
    virtual void approve_server(const crypto::PeerIdentity& /*identity*/, bool /*approved*/, Instant /*now*/) {}
    virtual void answer_challenge(std::string_view /*answer*/, Instant /*now*/) {}

    /// Tells the peers, and drops every session. An end with one peer can then be dialled again; a server admits no
    /// more.
    virtual void disconnect(Instant now) = 0;

    virtual std::optional<peering::Event> poll_event() = 0;
    [[nodiscard]] virtual Instant next_timeout() const = 0;

    /// The one peer, for statistics; null while there is none, and on a server of many.
    [[nodiscard]] virtual const Peer* peer() const = 0;
    /// The wall clock at Instant{} of the server that last answered, if it has told.
    [[nodiscard]] virtual std::optional<UnixTime> server_time_at_boot() const { return std::nullopt; }
};

}  // namespace vpn
