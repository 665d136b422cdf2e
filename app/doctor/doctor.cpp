#include "app/doctor/doctor.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <tuple>

#include "app/doctor/gathering.hpp"
#include "app/ops/commands.hpp"
#include "app/ops/control_client.hpp"
#include "app/tunnel/setup.hpp"
#include "core/base/log.hpp"
#include "core/doctor/findings.hpp"
#include "core/tunnel/device_plan.hpp"
#include "crypto/providers.hpp"
#include "crypto/tls/context.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/helper/host.hpp"
#include "platform/process/sandbox.hpp"

namespace vpn::app {
namespace {

using doctor::Facts;
using doctor::Subject;

constexpr Seconds time_for_probes{12};
constexpr Seconds time_in_all{14};
constexpr Seconds patience_with_tunnel{4};

/// For what has no deadline of its own, such as a file that never ends.
void end_in_time() {
    std::signal(SIGALRM, [](int) {
        constexpr std::string_view last_words =
            "error: the doctor has waited too long; see whether a file or a tunnel hangs\n";
        std::ignore = ::write(STDERR_FILENO, last_words.data(), last_words.size());
        ::_exit(static_cast<int>(ExitCode::failure));
    });
    ::alarm(time_in_all.count());
}

Subject ask_subject(const RunningTunnel& tunnel) {
    return Subject::parse(ask_running_tunnel(tunnel, "examine"));
}

/// Until it says why it is not connected, or is connected and has had its peer's answer or the time for it.
void watch_tunnel(const RunningTunnel& tunnel, Subject& subject, Instant answer_due, Instant deadline) {
    do {
        subject = ask_subject(tunnel);
        if (subject.is_connected() ? subject.is_path_checked || platform::now() >= answer_due : !subject.reason.empty())
            return;
        platform::sleep_unless_readable(100ms, -1);
    } while (platform::now() < deadline);
}

void examine_tunnel(Facts& facts, const RunningTunnel& tunnel, Instant deadline) {
    Subject& subject = facts.subject;
    watch_tunnel(tunnel, subject, {}, deadline - time_for_probes / 2);
    inspect_host(facts);
    if (!subject.is_connected()) return;
    const std::uint64_t packets_before = subject.packets_in;
    const Instant answer_due = platform::now() + patience_with_tunnel;
    ask_running_tunnel(tunnel, "check-path");
    probe_tunnel(facts, deadline);
    watch_tunnel(tunnel, subject, answer_due, deadline);
    facts.contact.has_answered = subject.is_tls_client ? subject.is_path_checked : subject.packets_in > packets_before;
}

/// A key that only a person can unlock is left out.
Keys usable_keys(Facts& facts, Config config) {
    try {
        Keys keys = load_keys(config);
        if (config.mode == Mode::tls) facts.subject.certificate_warnings = keys.tls->warnings(platform::unix_now());
        if (config.tls.external_key) facts.contact.untried = "the private key is held elsewhere";
        return keys;
    } catch (const crypto::PassphraseError& error) {
        if (error.was_given()) throw;
        facts.contact.untried = "the private key is encrypted; name a file with its passphrase by `askpass`";
        config.tls.settings = {crypto::PeerRules{.peer_fingerprints = {{}}}};  // no certificate will be seen
        return load_keys(config);
    }
}

void examine_profile(Facts& facts, const std::string& path, Instant deadline) {
    platform::Host host;  // only for sockets: with no device in its policy, it leaves the host alone
    facts.subject.name = path;
    std::shared_ptr<const Config> config;
    Keys keys;
    const bool is_valid = attempt(
        [&](const Error& error) { facts.bad_configuration = error.what(); },
        [&] {
            config = std::make_shared<const Config>(ConfigSource{{"--config", path}}.load_and_check(local_files()));
            keys = usable_keys(facts, *config);
        });
    if (!is_valid) return;
    facts.subject.take(*config, plan_device(*config, {}, {}));
    const std::string& device = config->device.name;
    facts.subject.device = !device.empty() ? device : config->device.type == DeviceType::tap ? "tap0" : "tun0";
    inspect_host(facts);
    if (!config->dials() || config->is_tls_server()) {
        facts.contact.untried = "it waits to be called: start it, or run `vpn doctor` at the other end";
        return;
    }
    host.set_policy({.mark = config->socket.mark, .bind_device = config->socket.bind_device});
    crypto::load_providers();
    platform::enter_sandbox({});
    probe_remotes(facts, host, config, keys, deadline);
}

/// The tunnel that runs this profile.
const RunningTunnel* runner_of(const std::string& path, const FoundTunnels& found) {
    for (const RunningTunnel& tunnel : found.running) {
        bool runs_it = false;  // an older tunnel does not say, and either file may be missing
        attempt([](const Error&) {},
                [&] { runs_it = platform::real_path(ask_subject(tunnel).profile) == platform::real_path(path); });
        if (runs_it) return &tunnel;
    }
    return nullptr;
}

}  // namespace

int run_doctor(const std::string& name, bool json) {
    end_in_time();
    const Instant deadline = platform::now() + time_for_probes;
    const FoundTunnels found = find_tunnels(patience_with_tunnel);
    Facts facts;
    if (!found.unanswered) facts.left_kill_switches = left_kill_switches(found.running, "");
    const auto is_meant = [&](const RunningTunnel& tunnel) { return tunnel.is_called(name); };
    const bool is_tunnel = std::ranges::any_of(found.running, is_meant);
    // A bare word is a tunnel's name first, and a path that leads nowhere is a profile that cannot be read.
    const bool is_like_path = name.find('/') != std::string::npos || name.ends_with(".ovpn") || name.ends_with(".conf");
    if (platform::is_plain_file(name) ? is_like_path || !is_tunnel : is_like_path && !is_tunnel) {
        const RunningTunnel* runner = runner_of(name, found);
        runner != nullptr ? examine_tunnel(facts, *runner, deadline) : examine_profile(facts, name, deadline);
    } else if (found.running.empty() && !facts.left_kill_switches.empty()) {
        facts.subject.name = facts.left_kill_switches.front();
        facts.contact.untried = "no tunnel is running";
    } else {
        examine_tunnel(facts, tunnel_meant(found, name), deadline);
    }
    ::alarm(0);

    const std::vector<doctor::Finding> findings = diagnose(facts);
    platform::write_all(STDOUT_FILENO,
                        (json ? doctor::findings_json : doctor::format_findings)(facts.subject, findings),
                        "standard output");
    const doctor::Finding* cause = likely_cause(findings);
    if (cause == nullptr) return static_cast<int>(ExitCode::success);
    // Scripts look for the cause on stderr, but a person has just read it.
    if (platform::stamp_of(STDOUT_FILENO).inode != platform::stamp_of(STDERR_FILENO).inode)
        log::error("{}; {}", cause->detail, cause->fix);
    return static_cast<int>(exit_code_for(*cause));
}

}  // namespace vpn::app
