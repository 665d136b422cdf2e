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

}  // namespace

void Scripts::run(const std::string& lane, Script script, Handler done) {
    if (!done) {
        done = [hook = script.hook](const ScriptResult& result) {
            if (result.success) return;
            log::limited(log::Level::warning, "the {} script {}", script_type(hook), result.problem);
        };
    }
    std::list<Job>& jobs = lanes_[lane];
    if (jobs.size() >= max_lane_length && !is_cleanup(script)) return done({.problem = "has too many runs waiting"});
    unfinished_ += weight_of(script);
    jobs.push_back({std::move(script), std::move(done)});
    if (jobs.size() == 1) start(lane);
}

void Scripts::verify_chain(const std::string& lane, const std::shared_ptr<const crypto::PeerIdentity>& identity,
                           const Environment& environment, const Handler& done, std::size_t verified) {
    if (verified == identity->chain.size() || !desk_.config->scripts.has(Hook::tls_verify))
        return done({.success = true});
    const std::size_t depth = identity->chain.size() - 1 - verified;
    run(lane, {Hook::tls_verify, {std::to_string(depth), identity->chain.at(depth).subject}, environment},
        [=, this](const ScriptResult& result) {
            result.success ? verify_chain(lane, identity, environment, done, verified + 1) : done(result);
        });
}

void Scripts::start(const std::string& lane) {
    Job& job = lanes_.at(lane).front();
    if (may_be_parked(job.script)) {
        if (cleanups_ == max_cleanups_handed_over) return parked_.push_back(lane);
        ++cleanups_;
    }
    job.ticket = desk_.new_ticket();
    running_.emplace(job.ticket, lane);
    desk_.effects.push(request::RunScript{job.ticket, job.script});
}

void Scripts::handle(const input::ScriptDone& done) {
    const auto entry = running_.extract(done.ticket);
    if (!entry) return;
    const std::string& lane = entry.mapped();
    std::list<Job>& jobs = lanes_.at(lane);
    const Job job = std::move(jobs.front());
    jobs.pop_front();
    unfinished_ -= weight_of(job.script);
    if (may_be_parked(job.script)) --cleanups_;
    if (!parked_.empty() && cleanups_ < max_cleanups_handed_over) {
        start(parked_.front());
        parked_.pop_front();
    }
    jobs.empty() ? void(lanes_.erase(lane)) : start(lane);
    job.done(done.result);
}

void Scripts::abandon(const std::string& lane) {
    const auto found = lanes_.find(lane);
    if (found == lanes_.end()) return;
    const Job& next = found->second.front();
    if (!is_cleanup(next.script)) desk_.apply({request::CancelScript{next.ticket}});
}

void Scripts::abandon_all() {
    std::vector<effect::HostChange> kills;
    parked_.clear();
    unfinished_ = 0;
    std::erase_if(lanes_, [](const auto& lane) { return lane.second.front().ticket == 0; });
    for (auto& [lane, jobs] : lanes_) {
        jobs.resize(1);
        unfinished_ += weight_of(jobs.front().script);
    }
    // The last first, or each kill would make room for the next to start.
    for (auto job = running_.rbegin(); job != running_.rend(); ++job) {
        kills.emplace_back(request::CancelScript{job->first, true});
    }
    desk_.apply(std::move(kills));
}

void describe_process(Environment& out, const Config& config, const Machine& machine) {
    out.emplace_back("config", config.config_path);
    out.emplace_back("daemon", config.process.daemon ? "1" : "0");
    out.emplace_back("daemon_log_redirect", config.log.file.empty() ? "0" : "1");
    out.emplace_back("daemon_pid", std::to_string(machine.pid));
    out.emplace_back("daemon_start_time", std::to_string(machine.started));
    out.emplace_back("verb", std::to_string(config.log.verbosity));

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
        for (const auto& [field, value] : certificate.fields) {
            out.emplace_back(fmt::format("X509_{}_{}", depth, field), value);
        }
        out.emplace_back(fmt::format("tls_id_{}", depth), certificate.subject);
        out.emplace_back(fmt::format("tls_serial_{}", depth), certificate.serial);
        out.emplace_back(fmt::format("tls_serial_hex_{}", depth), certificate.serial_hex);
        out.emplace_back(fmt::format("tls_digest_{}", depth), crypto::format_fingerprint(certificate.sha1));
        out.emplace_back(fmt::format("tls_digest_sha256_{}", depth), crypto::format_fingerprint(certificate.sha256));
    }
}

}  // namespace vpn
