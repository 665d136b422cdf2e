#pragma once

#include <deque>
#include <list>

#include "core/tunnel/desk.hpp"

namespace vpn {

namespace crypto {
struct PeerIdentity;
}

/// Runs scripts side by side, but those of one lane in order: a client's old disconnect must not overtake its new
/// connect. Nothing waits for them; each has a handler for its result.
class Scripts {
public:
    using Handler = std::function<void(const ScriptResult&)>;

    explicit Scripts(Desk& desk) : desk_{desk} {}

    /// Without a handler, a failure is a warning.
    void run(const std::string& lane, Script script, Handler done = {});
    /// Runs tls-verify for each certificate from the root down, as OpenVPN does, until one fails.
    void verify_chain(const std::string& lane, const std::shared_ptr<const crypto::PeerIdentity>& identity,
                      const Environment& environment, const Handler& done, std::size_t verified = 0);
    /// The lane's next script fails instead of running, unless it has started or undoes something.
    void abandon(const std::string& lane);
    /// Kills those that run, and drops those that wait.
    void abandon_all();

    void handle(const input::ScriptDone& done);

    [[nodiscard]] bool is_idle(const std::string& lane) const { return !lanes_.contains(lane); }
    /// How many have yet to end that set something up or undo it. Verdicts leave nothing behind, and one may be
    /// deferred for as long as a person takes.
    [[nodiscard]] std::size_t unfinished() const { return unfinished_; }

private:
    struct Job {
        Script script;
        Handler done;
        Ticket ticket = 0;  ///< once it has been handed over
    };

    void start(const std::string& lane);

    Desk& desk_;
    std::map<std::string, std::list<Job>> lanes_;
    std::map<Ticket, std::string> running_;
    std::deque<std::string> parked_;  ///< lanes whose clean-up waits for room in the helper's queue
    std::size_t cleanups_ = 0;        ///< of those that run
    std::size_t unfinished_ = 0;
};

// OpenVPN's variables for scripts.

/// config, daemon_pid, verb, and remote_N, proto_N and their kin.
void describe_process(Environment& out, const Config& config, const Machine& machine);
/// PREFIX_ip or PREFIX_ip6, and PREFIX_port, where the prefix is "trusted" or "untrusted".
void describe_endpoint(Environment& out, std::string_view prefix, const Endpoint& endpoint);
/// For each depth N: X509_N_field, tls_id_N, tls_serial_N, tls_serial_hex_N, tls_digest_N and tls_digest_sha256_N.
void describe_certificates(Environment& out, const crypto::PeerIdentity& identity);

}  // namespace vpn
