#pragma once

#include <memory>
#include <variant>

#include "core/base/error.hpp"
#include "core/base/host.hpp"
#include "core/base/signature.hpp"
#include "core/config/keys.hpp"
#include "core/data/notice.hpp"
#include "core/status/dialogue.hpp"

/// All that passes between a Tunnel and its driver: inputs go in, effects come out, and facts are asked of a Machine.
namespace vpn {

/// Ties the input that ends a task to the effect that began it. Never reused in a process.
using Ticket = std::uint64_t;

/// What one Tunnel hands to the next, which SIGHUP starts.
struct Memory {
    std::optional<Keys> keys;  ///< nothing until a passphrase has been given
    std::optional<crypto::SecretText> passphrase;
    std::vector<crypto::SecretText> wrong_pins;  ///< a card has refused them, or failed on them
    std::optional<crypto::SecretText> last_pin;  ///< a typed one only until the reply to `pin_ticket`
    Ticket pin_ticket = 0;
    std::string certificate;                                  ///< as the holder of an external key gave it
    std::map<std::string, std::vector<IpAddress>> addresses;  ///< the last good answer for each server's name
    /// By whom they were typed for. A daemon has let go of its terminal by the time of a SIGHUP.
    std::map<std::string, Login> logins;
    bool was_challenged = false;  ///< a code was typed, so those logins are not enough
    decltype(Config::fixed) fixed_at_start;
    bool has_run = false;
    bool kill_switch_guards = false;  ///< a tunnel has carried traffic behind it: ours, or one that crashed
    bool has_connected = false;
    bool has_routed = false;     ///< so the host's resolver may lead into the tunnel
    bool restart_again = false;  ///< another SIGHUP came meanwhile
    Ticket last_ticket = 0;
    std::uint64_t next_client = 0;
    std::vector<HookSet> plugin_hooks;  ///< of those that are open
};

namespace input {

// clang-format off
struct Start {};
struct Timeout {};
struct Packet { Path path; Bytes bytes; };  ///< of the control channel; the bytes need only outlast the call
struct Accepted { Path path; };
/// Answers OpenLink. `source` is the local address that a TCP connection is tied to.
struct LinkUp { Path path; std::optional<IpAddress> source; };
/// Likewise.
struct LinkFailed {
    enum class Cause : std::uint8_t { unreachable, cannot_bind, login_needed, login_rejected } cause;
    Error error;
};
struct LinkDown { LinkId link; std::string reason; };  ///< such as "connection reset by peer"
struct PortClosed { LinkId link; };  ///< by ICMP, which anyone can forge
struct Resolved { Ticket ticket; std::vector<IpAddress> addresses; std::string problem; };
/// Answers ApplyHost. `device` is the name of one that it opened.
struct HostDone { Ticket ticket; std::optional<Error> error; std::string device; };
/// Answers ServeNames, before the HostDone: where we answer DNS queries, if we do.
struct NamesServed { std::optional<IpAddress> address; };
struct PluginsOpened { std::vector<HookSet> hooks; };  ///< answers OpenPlugins, before the HostDone
/// Answers RunScript, or a login of TellManagement.
struct ScriptDone { Ticket ticket; ScriptResult result; };
struct Answer { Login login; };  ///< a line from the terminal comes as the password
struct KeyUsed { Ticket ticket; KeyReply reply; };  ///< a certificate comes as PEM, and a signature as TLS has it
struct NetworkChanged {};        ///< or the machine has woken
struct DeviceLost {};
struct Reloaded { std::variant<Config, Error> config; };  ///< answers Reread
/// Something failed outside. With `host_lost`, no script or change to the host will ever finish.
struct Fault { Error error; bool host_lost = false; };
struct Kick { std::uint64_t client; bool halt; };
struct ForgetPasswords {};
struct CheckPath {};
// These two are answered by an Outcome.
struct ReloadOrder {};
struct CheckRevocations { std::string path; };
// clang-format on

using Input =
    std::variant<Start, Timeout, Packet, Notice, Accepted, LinkUp, LinkFailed, LinkDown, PortClosed, Resolved, HostDone,
                 ScriptDone, Answer, NetworkChanged, DeviceLost, Signal, Reloaded, Fault, Kick, ReloadOrder,
                 CheckRevocations, NamesServed, ForgetPasswords, DialAnswer, PluginsOpened, KeyUsed, CheckPath>;

}  // namespace input

namespace effect {

// clang-format off
/// Binds config.listeners[index]. What comes to it waits in the kernel until Listen.
struct Bind { std::size_t index; SocketRequest socket; };
struct AttachDevice { LinkSettings settings; };
struct DetachDevice { bool hold; };  ///< see request::ReleaseDevice
/// Answers clients' DNS queries at that address until the device goes. Unless it `is_offered`, it only goes on doing so,
/// for those who were pushed it before a reload and take no updates. With a `domain`, the Server's Directory is asked
/// first. It never fails.
struct ServeNames { std::optional<IpAddress> address; bool is_offered = false; std::string domain; };

using HostChange = std::variant<
    Bind, AttachDevice, DetachDevice, request::SetLink, request::SetAddresses, request::SetRoutes, request::SetDns,
    request::SetNat, request::EngageKillSwitch, request::LiftKillSwitch, request::WriteFile, request::SetPartingScripts,
    request::CancelScript, request::SwapPolicy, request::CheckForwarding, ServeNames, request::SpareServer,
    request::OpenPlugins>;

struct ApplyHost { Ticket ticket; std::vector<HostChange> changes; };  ///< in order, up to the first that fails
/// With `around`, the host's own name servers are asked from a socket that no route into the tunnel catches.
struct Resolve { Ticket ticket; std::string name; bool around = false; };
struct Listen { std::vector<Endpoint> shared_with; };  ///< the addresses of the server that port-share names
/// To config.connections[entry], or what a front end has made of it, by way of the peer or proxy at `first_hop`.
struct OpenLink { std::size_t entry; ConnectionConfig to; Endpoint first_hop; Endpoint local; std::optional<Login> proxy_login; };
struct CancelLink {};  ///< the one that is being opened
struct CloseLink { LinkId link; };  ///< a UDP socket with a fixed port stays, and serves the next attempt
// A new question replaces any other.
struct AskTerminal { std::string prompt; bool echo; };
struct AskFrontEnd { PasswordRequest request; };
struct StopAsking {};
/// Asks the holder of an external key for a signature, to log out, or else to get ready and give the certificate.
struct UseKey { Ticket ticket; std::optional<SignatureRequest> signature; std::optional<crypto::SecretText> pin; bool logs_out = false; };
/// For a front end. `challenge` is the server's whole "CRV1:..." text, if it sent one.
struct Rejected { PasswordRequest::Realm realm; std::string challenge; std::string card; };
struct ShowInfo { std::string text; };
struct TellManagement { ClientNotice notice; Ticket ticket = 0; };
struct Echo { std::vector<std::string> lines; };  ///< those of a push
struct AskWhereToDial { std::optional<DialQuestion> question; };  ///< for a DialAnswer; if empty, it withdraws the last
struct Ready {};  ///< the set-up is complete, though no peer may have answered yet
struct Proven {};  ///< the peer has answered with the routes in place, as `wait` wants
struct Announce { std::string cipher; };  ///< logs what protects the traffic; on a server each client has its own
struct StateChanged { TunnelState state; std::string reason; };
struct LogStatus {};
struct ShedMemory {};
/// Reads the configuration again, and makes the helper's policy match it if it is good.
struct Reread {};
struct Outcome { std::optional<Error> error; };
// One of these two comes last.
struct Restart { std::shared_ptr<const Config> config; Memory memory; };
struct Exit { std::optional<Error> error; };
// clang-format on

using Effect =
    std::variant<ApplyHost, request::RunScript, Resolve, Listen, OpenLink, CancelLink, CloseLink, AskTerminal,
                 AskFrontEnd, StopAsking, Rejected, ShowInfo, Ready, Proven, Announce, StateChanged, LogStatus,
                 ShedMemory, Reread, Outcome, Restart, Exit, Echo, AskWhereToDial, TellManagement, UseKey>;

}  // namespace effect

using effect::Effect;
using input::Input;

/// Facts that the host can give at once, and that change nothing. Those about files and routes may throw Error.
class Machine {
public:
    struct File {
        FileStamp stamp;
        std::string content;
    };
    enum class Asker : std::uint8_t { nobody, terminal, front_end };
    /// What it has a say in. Like the management interface, this outlasts SIGHUP.
    struct FrontEnd {
        bool chooses_remote = false;
        bool chooses_proxy = false;
        std::optional<CredentialsConfig::Retry> retry;  ///< in place of `auth-retry`
    };

    virtual ~Machine() = default;

    /// Of those that the configuration names. Nothing if there is none; no content if its stamp is still `unless`.
    virtual std::optional<File> read(const std::string& path, const std::optional<FileStamp>& unless) = 0;
    /// Any other, with the rights that the process has kept, and from inside any chroot.
    virtual std::string read_unprivileged(const std::string& path) = 0;
    virtual std::vector<std::string> list(const std::string& folder) = 0;

    virtual std::optional<IpAddress> default_gateway(Family family) = 0;
    /// The address from which the tunnel's own packets would now leave for `remote`; nothing if there is no route.
    virtual std::optional<IpAddress> source_for(const Endpoint& remote) = 0;
    /// The index of an interface, or 0.
    virtual std::uint32_t interface_index(const std::string& name) = 0;

    /// Who would answer a question.
    [[nodiscard]] virtual Asker asker() const = 0;
    /// Whether they are there now: a front end may have given a password and left.
    [[nodiscard]] virtual bool is_attended() const { return asker() != Asker::nobody; }
    /// What the wall clock, as it is set now, reads at that instant.
    [[nodiscard]] virtual UnixTime unix_time(Instant instant) const = 0;
    [[nodiscard]] virtual std::string local_time(UnixTime time) const = 0;

    int pid = 0;
    std::string host_name;
    UnixTime started = 0;
    FrontEnd front_end;
};

}  // namespace vpn
