#pragma once

#include <deque>
#include <list>

#include "core/tunnel/desk.hpp"

namespace vpn {

namespace crypto {
struct PeerIdentity;
}

/// Puts each hook's question to all who answer it, in turn: plugins, the script, the management interface. Each answers
/// at once or later, and may first say that a login is pending. The first to refuse decides.
///
/// Questions run side by side, but those of one lane in order: a client's old disconnect must not overtake its new
/// connect. Nothing waits for them; each has a handler for its result.
class Scripts {
public:
    /// All the answers as one. `problem` begins with whose it is, and the outputs of successes are joined.
    struct Verdict : ScriptResult {
        bool some_agreed = false;
    };
    /// Called once, and before that for each word that the verdict is pending.
    using Handler = std::function<void(const Verdict&)>;
    /// Gives the next answerer's variables, from the output of those before it.
    using Reviser = std::function<Environment(const std::string& output)>;

    explicit Scripts(Desk& desk) : desk_{desk} {}

    /// The parts of one question, which are all of one kind: verdicts, clean-ups or neither. If nobody answers them it
    /// succeeds at once. Without a handler, a failure is a warning.
    void run(const std::string& lane, const std::vector<Script>& parts, Handler done = {}, Reviser revise = {});
    /// The lane's first question fails, unless it undoes something, or has started to set something up.
    void abandon(const std::string& lane);
    /// Kills those that run, and drops those that wait.
    void abandon_all();
    /// Plugins are told that the client has gone, after the last question about it.
    void let_go(std::uint64_t client);

    void handle(const input::ScriptDone& done);

    [[nodiscard]] bool is_idle(const std::string& lane) const { return !lanes_.contains(lane); }
    /// How many have yet to end that set something up or undo it. Verdicts leave nothing behind, and one may be
    /// deferred for as long as a person takes.
    [[nodiscard]] std::size_t unfinished() const { return unfinished_; }

private:
    struct Step {
        Script script;
        bool is_for_management = false;
        std::string whose;  ///< "the up script"
    };
    struct Job {
        std::deque<Step> steps;  ///< the first is under way
        Handler done;
        Reviser revise;
        Verdict verdict{{.success = true}};
        Ticket ticket = 0;  ///< once it has been handed over
        bool is_abandoned = false;

        [[nodiscard]] const Script& script() const { return steps.front().script; }
    };

    void start(const std::string& lane);
    void hand_over(const std::string& lane, Job& job);
    /// False if the job has no further step to take.
    static bool take_answer(Job& job, const ScriptResult& answer);
    void finish(const std::string& lane);

    Desk& desk_;
    std::map<std::string, std::list<Job>> lanes_;
    std::map<Ticket, std::string> running_;
    std::deque<std::string> parked_;  ///< lanes whose clean-up waits for room in the helper's queue
    std::size_t cleanups_ = 0;        ///< of those that run
    std::size_t unfinished_ = 0;
    std::map<std::uint64_t, std::size_t> holds_;  ///< by client: its jobs, and one more until it has gone
};

/// The question as this answerer gets it: secrets go in a plugin's environment, and as configured to a script.
Script addressed_to(const Answerer& answerer, Script script, const ScriptsConfig& config);
/// With the variables that the script would get.
ClientNotice client_notice(ClientNotice::Kind kind, const Script& script, const Config& config);
/// tls-verify for each certificate from the root down, as in OpenVPN. Each is like `model`.
std::vector<Script> certificate_checks(const Script& model, const crypto::PeerIdentity& identity);

// OpenVPN's variables for scripts.

/// config, daemon_pid, verb, and remote_N, proto_N and their kin.
void describe_process(Environment& out, const Config& config, const Machine& machine);
/// PREFIX_ip or PREFIX_ip6, and PREFIX_port, where the prefix is "trusted" or "untrusted".
void describe_endpoint(Environment& out, std::string_view prefix, const Endpoint& endpoint);
/// For each depth N: X509_N_field, tls_id_N, tls_serial_N, tls_serial_hex_N, tls_digest_N and tls_digest_sha256_N.
void describe_certificates(Environment& out, const crypto::PeerIdentity& identity);

}  // namespace vpn
