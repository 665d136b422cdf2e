#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/script.hpp"
#include "core/config/model/link.hpp"
#include "core/config/model/security.hpp"
#include "core/status/report.hpp"
#include "crypto/secret.hpp"

namespace vpn {

// The shape that the local channels share: control socket, management and metrics. None of them does I/O itself.

/// The far end of a local connection.
class Caller {
public:
    virtual ~Caller() = default;

    virtual void send(std::string text) = 0;
    /// Once all that was sent has left. No further line is handled.
    virtual void hang_up() = 0;
    /// Keeps the connection open until the process ends, so that its closing tells of that.
    virtual void hang_up_at_exit() = 0;
    /// Lifts the time limit that every connection starts with.
    virtual void allow_to_stay() = 0;
};

/// One caller's conversation.
class Dialogue {
public:
    virtual ~Dialogue() = default;

    /// Without its line end.
    virtual void handle_line(std::string_view line) = 0;
    /// The connection has ended, by the doing of either side. Not called when the process ends.
    virtual void handle_hang_up() {}
};

/// `abandon` is none of the system's: it stops the tunnel as `term` does, but leaves a kill switch on.
enum class Signal : std::uint8_t { hup, interrupt, term, usr1, usr2, abandon };

/// A question for whoever is at the other end of the management interface.
struct PasswordRequest {
    /// `challenge` is a question that the server asks while authentication is pending.
    enum class Realm : std::uint8_t { auth, private_key, http_proxy, challenge, card };

    Realm realm = Realm::auth;
    /// For `auth`, the front end then answers with the whole "SCRV1:..." text. For `challenge`, this is the question.
    std::string static_challenge;
    bool echo_challenge = false;
    std::string card;  ///< its label
};

/// A private key's passphrase and the answer to a challenge come with no user name.
using PasswordHandler = std::function<void(std::string username, crypto::SecretText password)>;

/// What a front end is told of a client under management-client-auth.
struct ClientNotice {
    /// `login` is a question.
    enum class Kind : std::uint8_t { login, response, address, established, departure };

    Kind kind = Kind::login;
    ClientHandshake about;
    Environment environment;
    std::string detail;  ///< the response; or the address, a comma, and 1 if it is the client's own
};

/// Lets a front end change where the next attempt goes, or through which proxy.
struct DialQuestion {
    enum class About : std::uint8_t { remote, proxy };

    About about = About::remote;
    std::size_t entry = 0;  ///< in Config::connections
    ConnectionConfig remote;
};

struct DialAnswer {
    ConnectionConfig remote;  ///< that of the question, with any changes
    std::size_t skip = 0;     ///< rather than dial, move on by this many entries
};

/// The settings that a front end may change while the tunnel runs.
struct Tuning {
    int verbosity = 1;
    int mute = 0;
    CredentialsConfig::Retry retry = CredentialsConfig::Retry::none;
};

/// The tunnel and the process around it, as a dialogue sees them.
class ControlledProcess {
public:
    virtual ~ControlledProcess() = default;

    /// Leaves `clients` empty unless asked, as the list may be long.
    [[nodiscard]] virtual TunnelReport report(bool with_clients) const = 0;
    /// A doctor::Subject, serialized.
    [[nodiscard]] virtual std::string examine() const { return {}; }
    /// Asks the one peer for an answer, which examine() then tells of.
    virtual void check_path() {}
    /// Applies the configuration as it now is on disk. Throws Error, and changes nothing, if that is bad.
    virtual void reload() = 0;
    /// Reads the CRLs now, and drops whom they revoke. Throws Error if `path` is its CRL, and is unusable.
    virtual void apply_revocations(std::string_view /*path*/) {}
    /// The clients that are still being admitted, which no report lists.
    virtual std::vector<ClientReport> newcomers() { return {}; }
    /// Drops the client with that id, admitted or not, which is told to connect again, or to `halt`. False if there is
    /// none.
    virtual bool kick(std::uint64_t client_id, bool halt) = 0;
    /// Acts, a little later, as if the signal had come.
    virtual void signal(Signal signal) = 0;
    [[nodiscard]] virtual Tuning tuning() const = 0;
    virtual void tune(const Tuning& tuning) = 0;
    virtual void forget_passwords() = 0;
    /// As configured.
    [[nodiscard]] virtual std::span<const ConnectionConfig> remotes() const = 0;
    virtual void answer(const DialAnswer& answer) = 0;
    [[nodiscard]] virtual UnixTime unix_now() const = 0;
    /// As in "2025-01-31 09:00:00".
    [[nodiscard]] virtual std::string local_time(UnixTime time) const = 0;
};

/// Drops the clients that have this name, as given or as a status shows it, or this ADDRESS:PORT. Returns how many.
std::size_t kick_clients(ControlledProcess& tunnel, std::string_view name_or_address);

/// The tunnel's end of the control socket. A caller sends one line:
///
///     identify | summary | json | examine | check-path | down | reload | kick NAME | revocations PATH
///
/// The reply is a line "CODE SIZE" and then that many bytes. CODE is an exit code; unless it is 0 the bytes are the
/// message. `identify` gives the name, device, role and pid, a line each. After `down` the socket closes when the
/// process has ended. This is private to the program: scripts use the subcommands.
class ControlDialogue final : public Dialogue {
public:
    ControlDialogue(ControlledProcess& process, Caller& caller) : process_{process}, caller_{caller} {}

    void handle_line(std::string_view line) override;

private:
    std::string answer(std::string_view request);

    ControlledProcess& process_;
    Caller& caller_;
};

}  // namespace vpn
