#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "core/base/time.hpp"
#include "core/config/model/login.hpp"
#include "core/data/path.hpp"
#include "crypto/secret.hpp"

namespace vpn {

namespace crypto {
struct PeerIdentity;
}
struct Config;
struct Keys;
struct Notice;
class Peer;
class Switchboard;

/// What a Connection tells its owner.
namespace connection {

/// The tunnel carries traffic. It comes again after each reconnection, perhaps with other pushed options.
struct Connected {
    std::shared_ptr<const Config> config;  ///< with what the server pushed
    Path path;
    std::string cipher;
    std::shared_ptr<const crypto::PeerIdentity> identity;  ///< null with a static key
};

/// The attempt on this path has heard nothing for some seconds. It goes on trying.
struct NoAnswer {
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

/// A handshake needs a user name and password and has none: call set_login().
struct NeedLogin {};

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
    enum class Advance { same_address, next_address, next_remote };

    Cause cause;
    std::string reason;  ///< one sentence for the user
    Advance advance = Advance::next_address;
    std::optional<Seconds> backoff;
    std::optional<DynamicChallenge> challenge;  ///< only with auth_failed
    bool still_connected = false;               ///< only an attempt beside a stalled connection ended
    bool still_trying = false;                  ///< only the old connection ended; the attempt beside it goes on
};

using Event = std::variant<Connected, NoAnswer, InDoubt, Stalled, Recovered, LinkUnused, VerifyServer, NeedLogin,
                           Challenge, Ended>;

}  // namespace connection

/// Our end of a tunnel to one peer, as a TLS client or with a static key. It makes that peer the switchboard's default.
/// After every call, drain poll_event() and re-arm the timer from next_timeout().
class Connection {
public:
    /// What a connection works with; all of it must outlive the connection.
    struct Parts {
        const Config& config;
        const Keys& keys;
        Switchboard& switchboard;
        Transmitter& transmitter;
        UnixTime unix_time_at_boot;  ///< the wall clock at Instant{}, for wire timestamps
    };

    static std::unique_ptr<Connection> make(const Parts& parts, Instant now);
    virtual ~Connection() = default;

    /// Starts an attempt on a link that we dialled for config.connections[entry], in place of any earlier attempt.
    /// A working connection stays until the new one is ready. A listening end need not call anything for UDP.
    virtual void handle_dialled(const Path& path, std::size_t entry, Instant now) = 0;
    /// A listening end accepted a TCP connection.
    virtual void handle_accepted(const Path& path, Instant now) = 0;
    virtual void handle_link_down(LinkId link, Instant now) = 0;
    virtual void handle_packet(const Path& path, Bytes packet, Instant now) = 0;
    virtual void handle_notice(const Notice& notice, Instant now) = 0;
    /// An address or route changed, or the machine woke: tells the peer where we are, and checks that it answers.
    virtual void handle_network_change(Instant now) = 0;
    virtual void handle_timeout(Instant now) = 0;

    /// Kept for later handshakes, unless auth-nocache is set or the server gives a token.
    virtual void set_login(const Login& /*login*/, Instant /*now*/) {}
    /// The verdict counts only for a handshake that waits with this very identity.
    virtual void approve_server(const crypto::PeerIdentity& /*identity*/, bool /*approved*/, Instant /*now*/) {}
    virtual void answer_challenge(std::string_view /*answer*/, Instant /*now*/) {}

    /// Sends the exit notice, if one is due, and drops the connection and any attempt, with no Ended event.
    /// The object can be dialled again, and keeps its token.
    virtual void disconnect(Instant now) = 0;

    virtual std::optional<connection::Event> poll_event() = 0;
    [[nodiscard]] virtual Instant next_timeout() const = 0;
    /// For statistics; null while there is none.
    [[nodiscard]] virtual std::shared_ptr<const Peer> peer() const = 0;
};

}  // namespace vpn
