#include "core/tunnel/scripts.hpp"

#include "core/base/log.hpp"
#include "crypto/tls/identity.hpp"

namespace vpn {
namespace {

/// A client that reconnects faster than its scripts run is refused beyond this.
constexpr std::size_t max_lane_length = 16;
/// The helper's queue is bounded, and a stop brings the clean-ups of all clients at once.
constexpr std::size_t max_cleanups_handed_over = 256;

bool is_cleanup(const Script& script) {
    return has_trait(script.hook, HookTraits::undoes) &&
           (script.hook != Hook::learn_address || script.arguments.front() == "delete");
}

bool may_be_parked(const Script& script) {
    return is_cleanup(script) && !has_trait(script.hook, HookTraits::of_device);
}

std::size_t weight_of(const Script& script) {
    return has_trait(script.hook, HookTraits::judges) ? 0 : 1;
}

std::string name_of(const Answerer& answerer, const ScriptsConfig& config) {
    const std::string_view hook =
        answerer.hook == Hook::user_pass_verify ? "auth-user-pass-verify" : script_type(answerer.hook);
    switch (answerer.kind) {
        case Answerer::Kind::script: return fmt::format("the {} script", hook);
        case Answerer::Kind::management: return "the management client";
        case Answerer::Kind::plugin: break;
    }
    const std::string& module = config.plugins.at(answerer.plugin).words.front();
    return fmt::format("at {}, the plugin {}", hook, module.substr(module.rfind('/') + 1));
}

}  // namespace

Script addressed_to(const Answerer& answerer, Script script, const ScriptsConfig& config) {
    script.hook = answerer.hook;
    if (answerer.kind == Answerer::Kind::plugin) script.plugin = answerer.plugin;
    const bool is_script = answerer.kind == Answerer::Kind::script;
    const bool by_file = is_script && (script.hook != Hook::user_pass_verify || config.password_via_file);
    if (!by_file) script.input_file.reset();
    if (by_file || (is_script && !config.passwords_in_environment)) {
        std::erase_if(script.environment, [](const auto& variable) {
            return variable.first == "password" || variable.first == "crresponse";
        });
    }
    return script;
}

std::vector<Script> certificate_checks(const Script& model, const crypto::PeerIdentity& identity) {
    std::vector<Script> checks;
    for (std::size_t depth = identity.chain.size(); depth-- > 0;) {
        Script& check = checks.emplace_back(model);
        check.hook = Hook::tls_verify;
        check.arguments = {std::to_string(depth), identity.chain[depth].subject};
        check.certificate = identity.chain[depth].pem;
    }
    return checks;
}

void Scripts::run(const std::string& lane, const std::vector<Script>& parts, Handler done, Reviser revise) {
    if (!done) {
        done = [](const ScriptResult& result) {
            if (!result.success) log::limited(log::Level::warning, "{}", result.problem);
        };
    }
    Job job{.done = std::move(done), .revise = std::move(revise)};
    const ScriptsConfig& config = desk_.config->scripts;
    for (const Script& part : parts) {
        for (const Answerer& answerer : config.answerers(part.hook)) {
            job.steps.push_back({addressed_to(answerer, part, config), answerer.kind == Answerer::Kind::management,
                                 name_of(answerer, config)});
        }
    }
    if (job.steps.empty()) return job.done(job.verdict);
    std::list<Job>& jobs = lanes_[lane];
    if (jobs.size() >= max_lane_length && !is_cleanup(job.script())) {
        return job.done({{.problem = job.steps.front().whose + " has too many runs waiting"}});
    }
    unfinished_ += weight_of(job.script());
    if (const auto& about = job.script().about; about && job.script().hook != Hook::client_gone) {
        ++holds_.try_emplace(about->client, 1).first->second;
    }
    jobs.push_back(std::move(job));
    if (jobs.size() == 1) start(lane);
}

void Scripts::let_go(std::uint64_t client) {
    const auto held = holds_.find(client);
    if (held == holds_.end() || --held->second > 0) return;
    holds_.erase(held);
    run(fmt::format("gone {}", client), {{.hook = Hook::client_gone, .about = ClientHandshake{client}}});
}

void Scripts::start(const std::string& lane) {
    Job& job = lanes_.at(lane).front();
    if (may_be_parked(job.script())) {
        if (cleanups_ == max_cleanups_handed_over) return parked_.push_back(lane);
        ++cleanups_;
    }
    hand_over(lane, job);
}

void Scripts::hand_over(const std::string& lane, Job& job) {
    job.ticket = desk_.new_ticket();
    running_.emplace(job.ticket, lane);
    if (!job.steps.front().is_for_management) return desk_.effects.push(request::RunScript{job.ticket, job.script()});
    desk_.effects.push(
        effect::TellManagement{client_notice(ClientNotice::Kind::login, job.script(), *desk_.config), job.ticket});
}

void Scripts::handle(const input::ScriptDone& done) {
    const auto entry = running_.find(done.ticket);
    if (entry == running_.end()) return;
    const std::string lane = entry->second;
    Job& job = lanes_.at(lane).front();
    if (done.result.pending) return job.done({done.result});
    running_.erase(entry);
    take_answer(job, done.result) ? hand_over(lane, job) : finish(lane);
}

bool Scripts::take_answer(Job& job, const ScriptResult& answer) {
    Verdict& verdict = job.verdict;
    const auto fail = [&](const Step& step, ScriptResult failure) {
        failure.problem.insert(0, step.whose + ' ');
        if (verdict.success) verdict = {std::move(failure), verdict.some_agreed};
    };
    if (answer.success) {
        verdict.some_agreed = true;
        if (!verdict.output.empty()) verdict.output += '\n';
        verdict.output += answer.output;
    } else {
        fail(job.steps.front(), answer);
    }
    const bool goes_on =
        answer.success || is_cleanup(job.script()) || has_trait(job.script().hook, HookTraits::informs);
    if (job.steps.size() == 1 || !goes_on) return false;
    if (job.is_abandoned) {
        fail(job.steps[1], {.problem = "is no longer wanted"});
        return false;
    }
    job.steps.pop_front();
    if (job.revise && !verdict.output.empty()) job.steps.front().script.environment = job.revise(verdict.output);
    return true;
}

void Scripts::finish(const std::string& lane) {
    std::list<Job>& jobs = lanes_.at(lane);
    const Job job = std::move(jobs.front());
    jobs.pop_front();
    unfinished_ -= weight_of(job.script());
    if (may_be_parked(job.script())) --cleanups_;
    if (!parked_.empty() && cleanups_ < max_cleanups_handed_over) {
        start(parked_.front());
        parked_.pop_front();
    }
    jobs.empty() ? void(lanes_.erase(lane)) : start(lane);
    job.done(job.verdict);
    if (const auto& about = job.script().about) let_go(about->client);
}

void Scripts::abandon(const std::string& lane) {
    const auto found = lanes_.find(lane);
    if (found == lanes_.end()) return;
    Job& next = found->second.front();
    if (is_cleanup(next.script())) return;
    next.is_abandoned = true;
    if (next.steps.front().is_for_management) return handle({next.ticket, {.problem = "is no longer wanted"}});
    desk_.apply({request::CancelScript{next.ticket}});
}

void Scripts::abandon_all() {
    std::vector<effect::HostChange> kills;
    parked_.clear();
    holds_.clear();
    unfinished_ = 0;
    std::erase_if(lanes_, [](const auto& lane) { return lane.second.front().ticket == 0; });
    for (auto& [lane, jobs] : lanes_) {
        jobs.resize(1);
        jobs.front().is_abandoned = true;
        unfinished_ += weight_of(jobs.front().script());
    }
    // The last first, or each kill would make room for the next to start.
    for (auto job = running_.rbegin(); job != running_.rend(); ++job) {
        kills.emplace_back(request::CancelScript{job->first, true});
    }
    desk_.apply(std::move(kills));
}

ClientNotice client_notice(ClientNotice::Kind kind, const Script& script, const Config& config) {
    ClientNotice notice{
        kind, script.about.value(), {config.scripts.environment.begin(), config.scripts.environment.end()}};
    notice.environment.insert(notice.environment.end(), script.environment.begin(), script.environment.end());
    return notice;
}

void describe_process(Environment& out, const Config& config, const Machine& machine) {
    out.emplace_back("config", config.config_path);
    out.emplace_back("daemon", config.process.daemon ? "1" : "0");
    out.emplace_back("daemon_log_redirect", config.log.file.empty() ? "0" : "1");
    out.emplace_back("daemon_pid", std::to_string(machine.pid));
    out.emplace_back("daemon_start_time", std::to_string(machine.started));
    // `setenv verb 9` is how a plugin alone is made to say more.
    if (!config.scripts.environment.contains("verb")) out.emplace_back("verb", std::to_string(config.log.verbosity));

    int number = 0;
    const auto add = [&](std::string_view name, const auto& value) {
        out.emplace_back(fmt::format("{}_{}", name, number), fmt::format("{}", value));
    };
    for (const ConnectionConfig& connection : config.connections) {
        ++number;
        add("remote", connection.host);
        add("remote_port", connection.port);
        add("proto", connection.transport == Transport::udp ? "udp" : "tcp-client");
        if (connection.bind) add("local_port", connection.bind->port);
    }
    for (const ListenerConfig& listener : config.listeners) {
        ++number;
        if (!listener.host.empty()) add("local", listener.host);
        add("local_port", listener.port);
        add("remote_port", listener.port);
        add("proto", listener.transport == Transport::udp ? "udp" : "tcp-server");
    }
}

void describe_endpoint(Environment& out, std::string_view prefix, const Endpoint& endpoint) {
    out.emplace_back(fmt::format("{}_ip{}", prefix, endpoint.address.is_v4() ? "" : "6"), endpoint.address.to_string());
    out.emplace_back(fmt::format("{}_port", prefix), std::to_string(endpoint.port));
}

void describe_certificates(Environment& out, const crypto::PeerIdentity& identity) {
    for (std::size_t depth = 0; depth < identity.chain.size(); ++depth) {
        const crypto::CertificateInfo& certificate = identity.chain[depth];
        std::map<std::string_view, int> repeats;
        for (const auto& [field, value] : certificate.fields) {
            const int earlier = repeats[field]++;
            out.emplace_back(fmt::format("X509_{}_{}{}", depth, field, earlier > 0 ? fmt::format("_{}", earlier) : ""),
                             value);
        }
        out.emplace_back(fmt::format("tls_id_{}", depth), certificate.subject);
        out.emplace_back(fmt::format("tls_serial_{}", depth), certificate.serial);
        out.emplace_back(fmt::format("tls_serial_hex_{}", depth), certificate.serial_hex);
        out.emplace_back(fmt::format("tls_digest_{}", depth), crypto::format_fingerprint(certificate.sha1));
        out.emplace_back(fmt::format("tls_digest_sha256_{}", depth), crypto::format_fingerprint(certificate.sha256));
    }
}

}  // namespace vpn
