#include "platform/helper/script_queue.hpp"

#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "platform/clock.hpp"
#include "platform/helper/checks.hpp"

namespace vpn::platform {
namespace {

constexpr std::size_t most_queued_bytes = std::size_t{64} << 20;
constexpr std::size_t most_result_bytes_at_once = std::size_t{4} << 20;
constexpr std::size_t most_results_at_once = 1024;
constexpr Duration task_retry_interval = 50ms;

std::size_t allowed_tasks() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    ::getrlimit(RLIMIT_NPROC, &limit);
    std::size_t tasks = limit.rlim_cur;
    const std::string groups = try_read_file("/proc/self/cgroup").value_or("");
    for (const std::string_view line : split(groups, '\n')) {
        if (!line.starts_with("0::")) continue;
        const std::string most = try_read_file(fmt::format("/sys/fs/cgroup{}/pids.max", line.substr(3))).value_or("");
        tasks = std::min(tasks, parse_number<std::size_t>(trim(most)).value_or(tasks));
    }
    return tasks;
}

/// Debian's units allow 10 tasks. The tunnel takes up to six, and a script is a shell and the command that it runs.
std::size_t scripts_at_once() {
    constexpr std::size_t own_tasks = 6;
    constexpr std::size_t plenty = 32;
    return std::clamp<std::size_t>((std::max(allowed_tasks(), own_tasks) - own_tasks) / 2, 1, plenty);
}

std::size_t result_size(const FinishedScript& script) {
    return sizeof script + script.result.problem.size() + script.result.output.size();
}

}  // namespace

ScriptQueue::Job::Job(std::uint64_t job_id, const Script& script, const Policy& policy,
                      std::shared_ptr<PluginProcess> plugin, Shelters& shelters)
    : id{job_id}, size{script_size(script)}, run{script, policy, std::move(plugin), shelters} {}

ScriptQueue::ScriptQueue() : most_processes_{scripts_at_once()} {
    sigset_t exits{};
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    ::sigprocmask(SIG_BLOCK, &exits, nullptr);
    child_exits_ = Fd{::signalfd(-1, &exits, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (!child_exits_) throw os_error("watch for scripts");
}

std::vector<HookSet> ScriptQueue::open_plugins(const Environment& environment, const Policy& policy,
                                               const PluginMain& main) try {
    close_plugins();
    // A plugin that is started again is forked with the logins of that moment.
    const PluginMain clean_main = [this, main](const Command& module, Pipe& calls) {
        for (Job& job : waiting_) job.run.forget_secrets();
        main(module, calls);
    };
    std::vector<HookSet> taken;
    for (const std::vector<std::string>& words : policy.plugins) {
        Command module =
            script_command({.hook = Hook::started, .environment = environment, .plugin = taken.size()}, policy);
        module.words = words;
        PluginProcess& plugin = *plugins_.emplace_back(std::make_shared<PluginProcess>(std::move(module), clean_main));
        plugin.get_ready(now());
        const auto call = plugin.call({}, policy.script_time_limit, now());
        for (advance(); !call->reply; advance()) sleep(never);
        const PluginReply& reply = call->reply.value();
        if (reply.answer == PluginReply::Answer::fault) {
            throw Error{fmt::format("the plugin {} {}", words.at(0), reply.text), "", ExitCode::bad_config};
        }
        taken.push_back(reply.hooks);
    }
    return taken;
} catch (const Error&) {
    close_plugins();
    throw;
}

void ScriptQueue::close_plugins() {
    const auto drop = [&](const Job& job) {
        if (job.run.script().plugin) finish(job, ScriptResult::fault("has been closed"));
        return job.run.script().plugin.has_value();
    };
    waiting_.remove_if(drop);
    started_.remove_if(drop);
    plugins_.clear();
}

std::shared_ptr<PluginProcess> ScriptQueue::plugin_for(const Script& script) const {
    if (script.plugin && *script.plugin >= plugins_.size()) throw Error{"the plugin is not open", ""};
    return script.plugin ? plugins_[*script.plugin] : nullptr;
}

void ScriptQueue::add(std::uint64_t id, const Script& script, const Policy& policy) {
    if (bytes_held_ > most_queued_bytes) throw Error{"too many scripts are waiting", "make them faster"};
    Job& job = waiting_.emplace_back(id, script, policy, plugin_for(script), shelters_);
    bytes_held_ += job.size;
    if (script.hook != Hook::challenge_response) return;
    // Only whoever put the question may settle it, or one factor could answer for another. A client-crresponse script
    // with no question of its own can only be meant for a plugin's.
    const bool serves_plugins =
        !script.plugin && std::ranges::count(policy.scripts, Hook::user_pass_verify, &Policy::Program::hook) == 0;
    for (const Job& other : started_) {
        const Script& login = other.run.script();
        if (login.hook == Hook::user_pass_verify && login.about == script.about &&
            (login.plugin == script.plugin || serves_plugins)) {
            job.run.share_files_of(other.run);
        }
    }
}

void ScriptQueue::cancel(std::uint64_t id, bool kill) {
    const auto drop = [&](const Job& job) {
        if (job.id == id) finish(job, {false, "is no longer wanted"});
        return job.id == id;
    };
    waiting_.remove_if(drop);
    if (kill) started_.remove_if(drop);
    for (Job& job : started_) job.is_wanted = job.is_wanted && job.id != id;
}

ScriptResult ScriptQueue::run_and_wait(const Script& script, const Policy& policy) try {
    ScriptRun run{script, policy, plugin_for(script), shelters_};
    const Instant patience = deadline_after(now(), policy.script_time_limit);
    while (!run.start(now())) {
        if (now() >= patience) return ScriptResult::fault("did not start: the limit on tasks has been reached");
        sleep(now() + task_retry_interval);
        advance();
    }
    for (;;) {
        if (std::optional<ScriptResult> result = run.verdict(now())) return std::move(*result);
        sleep(run.next_check(now()));
        advance();
    }
} catch (const Error& error) {
    return ScriptResult::fault(fmt::format("did not start: {}", error.what()));
}

void ScriptQueue::wind_down(Duration limit) {
    const auto is_pointless = [](const Job& job) { return !has_trait(job.run.hook(), HookTraits::undoes); };
    waiting_.remove_if(is_pointless);
    started_.remove_if(is_pointless);
    const Instant deadline = deadline_after(now(), limit);
    for (advance(); !is_idle() && now() < deadline; advance()) sleep(deadline);
    waiting_.clear();
    started_.clear();
}

void ScriptQueue::wait(std::span<pollfd> others, Instant deadline) {
    const std::size_t results = finished_.size();
    advance();
    if (finished_.size() > results) return;
    sleep(deadline, others);
    advance();
}

bool ScriptQueue::may_change_host() const {
    return !waiting_.empty() || !std::ranges::all_of(started_, [](const Job& job) { return job.run.awaits_login(); });
}

std::vector<FinishedScript> ScriptQueue::take_results() {
    std::vector<FinishedScript> results;
    std::size_t size = 0;
    while (!finished_.empty() && size < most_result_bytes_at_once && results.size() < most_results_at_once) {
        size += result_size(finished_.front());
        results.push_back(std::move(finished_.front()));
        finished_.pop_front();
    }
    bytes_held_ -= size;
    return results;
}

void ScriptQueue::report(std::uint64_t id, ScriptResult result) {
    finished_.push_back({id, std::move(result)});
    bytes_held_ += result_size(finished_.back());
}

void ScriptQueue::finish(const Job& job, ScriptResult result) {
    report(job.id, std::move(result));
    bytes_held_ -= job.size;
}

void ScriptQueue::advance() {
    for (const auto& plugin : plugins_) plugin->advance(now());
    started_.remove_if([&](Job& job) {
        std::optional<ScriptResult> result = job.run.verdict(now());
        if (!job.is_wanted && job.run.awaits_login()) result = {false, "is no longer wanted"};
        if (!result) return false;
        const bool is_final = !result->pending;
        is_final ? finish(job, std::move(*result)) : report(job.id, std::move(*result));
        return is_final;
    });
    start_waiting_jobs();
}

void ScriptQueue::start_waiting_jobs() {
    const auto has_process = [](const Job& job) { return job.run.has_process(); };
    auto processes = static_cast<std::size_t>(std::count_if(started_.begin(), started_.end(), has_process));
    for (auto next = waiting_.begin(); next != waiting_.end() && (processes < most_processes_ || !plugins_.empty());) {
        const auto job = next++;
        const bool is_script = !job->run.script().plugin;
        const bool has_started = (!is_script || processes < most_processes_) && job->run.start(now());
        if (has_started) started_.splice(started_.end(), waiting_, job);
        if (is_script) processes = has_started ? processes + 1 : most_processes_;
    }
}

void ScriptQueue::sleep(Instant deadline, std::span<pollfd> others) {
    const Instant start = now();
    for (const Job& job : started_) deadline = std::min(deadline, job.run.next_check(start));
    if (!waiting_.empty()) deadline = std::min(deadline, start + task_retry_interval);

    std::vector<pollfd> watched{others.begin(), others.end()};
    watched.push_back({child_exits_.get(), POLLIN, 0});
    for (const auto& plugin : plugins_) {
        plugin->add_watches(watched);
        deadline = std::min(deadline, plugin->deadline());
    }
    ::poll(watched.data(), watched.size(), poll_timeout(deadline));
    signalfd_siginfo signal{};
    while (::read(child_exits_.get(), &signal, sizeof signal) > 0) continue;
    std::copy_n(watched.begin(), others.size(), others.begin());
}

}  // namespace vpn::platform
