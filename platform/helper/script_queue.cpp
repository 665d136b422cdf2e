#include "platform/helper/script_queue.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/clock.hpp"
#include "platform/helper/checks.hpp"

namespace vpn::platform {
namespace {

constexpr Duration deferred_check_interval = 20ms;
constexpr std::size_t longest_script_output = std::size_t{256} << 10;
constexpr int deferring_status = 2;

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

ScriptRun::Order script_order(const Script& script, const Policy& policy) {
    const std::string& folder = policy.temporary_directory;
    return {script.hook, script_command(script, policy), script.input_file,
            folder.empty() ? folder : absolute_path(folder, policy.working_directory),
            script.hook == Hook::user_pass_verify ? policy.verdict_time_limit : policy.script_time_limit};
}

std::size_t result_size(const FinishedScript& script) {
    return sizeof script + script.result.problem.size() + script.result.output.size();
}

}  // namespace

// Signals and files are handled as the script's own user: a service may lack CAP_KILL and CAP_CHOWN.
ScriptRun::~ScriptRun() {
    try {
        kill();
        const ActingAs owner{order_.command.account};
        folder_.reset();
    } catch (const std::exception& error) {
        log::debug("after a script: {}", error.what());
    }
}

void ScriptRun::kill() {
    if (process_ == 0) return;
    bool killed = ::kill(-process_, SIGKILL) == 0;
    if (!killed) {
        const ActingAs owner{order_.command.account};
        killed = ::kill(-process_, SIGKILL) == 0;
    }
    // The second kill is for a script that has left its process group.
    if (::kill(process_, SIGKILL) == 0 || killed) reap(process_);
    process_ = 0;
}

void ScriptRun::make_files() {
    if (folder_ || (!order_.input_file && hook() != Hook::user_pass_verify && hook() != Hook::client_connect)) return;
    const ActingAs owner{order_.command.account};
    const TemporaryFolder& folder = folder_.emplace(order_.temporary_directory);
    const auto make = [&](std::string_view name, std::string_view content = {}) {
        std::string path = folder.file(name);
        write_all(open_for_writing(path, false, private_file).get(), content, path);
        return path;
    };
    Command& command = order_.command;
    if (order_.input_file) command.words.push_back(make("input", *order_.input_file));
    if (hook() == Hook::user_pass_verify) {
        command.environment.push_back("auth_control_file=" + make("verdict"));
        command.environment.push_back("auth_failed_reason_file=" + make("output"));
    } else if (hook() == Hook::client_connect) {
        command.words.push_back(make("output"));
        command.environment.push_back("client_connect_config_file=" + command.words.back());
        command.environment.push_back("client_connect_deferred_file=" + make("verdict"));
    }
}

bool ScriptRun::start(Instant now) {
    try {
        make_files();
        const std::optional<pid_t> process = spawn(order_.command);
        if (!process) return false;
        process_ = *process;
    } catch (const Error& error) {
        failure_ = fmt::format("did not start: {}", error.what());
    }
    deadline_ = deadline_after(now, order_.time_limit);
    return true;
}

std::optional<ScriptResult> ScriptRun::verdict(Instant now) try {
    if (!failure_.empty()) return ScriptResult::fault(failure_);
    if (process_ != 0 && ::waitpid(process_, &status_, WNOHANG) == process_) process_ = 0;
    if (process_ == 0) {
        if (std::optional<ScriptResult> result = judge()) return result;
    }
    if (now < deadline_) return std::nullopt;
    kill();
    const std::string problem =
        fmt::format("took longer than {:g} s", std::chrono::duration<double>{order_.time_limit}.count());
    // No fault: a person may have let a prompt lapse, and a client that tried again would keep prompting them.
    return ScriptResult{false, problem, "the check " + problem};
} catch (const Error& error) {
    return ScriptResult::fault(fmt::format("gave no verdict: {}", error.what()));
}

std::optional<ScriptResult> ScriptRun::judge() {
    if (WIFSIGNALED(status_)) return ScriptResult::fault(describe_status(status_));
    const bool defers_by_status =
        hook() == Hook::user_pass_verify && WIFEXITED(status_) && WEXITSTATUS(status_) == deferring_status;
    if (status_ != 0 && !defers_by_status) return conclude(describe_status(status_));
    if (!defers_by_status && hook() != Hook::client_connect) return conclude("");

    const std::string verdict = read_own_file("verdict");
    if (verdict.starts_with('1')) return conclude("");
    if (verdict.starts_with('0')) return conclude("refused in its deferred verdict");
    // Once deferred, an empty file is one that is being rewritten, and no consent.
    deferred_ = deferred_ || defers_by_status || !verdict.empty();
    if (deferred_) return std::nullopt;
    return conclude("");
}

ScriptResult ScriptRun::conclude(std::string problem) const {
    const bool has_output = hook() == Hook::user_pass_verify || hook() == Hook::client_connect;
    const bool success = problem.empty();
    std::string output = has_output ? read_own_file("output") : "";
    if (hook() == Hook::user_pass_verify) output = std::string{trim(output)};
    return {success, std::move(problem), std::move(output)};
}

std::string ScriptRun::read_own_file(std::string_view name) const {
    if (!folder_) return {};
    const ActingAs owner{order_.command.account};
    const std::string path = folder_->file(name);
    const Fd file{::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    if (!file && errno == ENOENT) return {};
    if (!file) throw os_error("read " + path);
    return read_all(file.get(), path, longest_script_output);
}

Instant ScriptRun::next_check(Instant now) const {
    return has_process() ? deadline_ : std::min(deadline_, now + deferred_check_interval);
}

ScriptQueue::Job::Job(std::uint64_t job_id, const Script& script, const Policy& policy)
    : id{job_id}, size{script_size(script)}, run{script_order(script, policy)} {}

ScriptQueue::ScriptQueue() : most_processes_{scripts_at_once()} {
    sigset_t exits{};
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    ::sigprocmask(SIG_BLOCK, &exits, nullptr);
    child_exits_ = Fd{::signalfd(-1, &exits, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (!child_exits_) throw os_error("watch for scripts");
}

void ScriptQueue::add(std::uint64_t id, const Script& script, const Policy& policy) {
    if (bytes_held_ > most_queued_bytes) throw Error{"too many scripts are waiting", "make them faster"};
    bytes_held_ += waiting_.emplace_back(id, script, policy).size;
}

void ScriptQueue::cancel(std::uint64_t id, bool kill) {
    const auto drop = [&](const Job& job) {
        if (job.id == id) finish(job, {false, "is no longer wanted"});
        return job.id == id;
    };
    waiting_.remove_if(drop);
    if (kill) started_.remove_if(drop);
}

ScriptResult ScriptQueue::run_and_wait(const Script& script, const Policy& policy) {
    ScriptRun run{script_order(script, policy)};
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
    for (advance(); finished_.size() == results; advance()) {
        if (sleep(deadline, others) || now() >= deadline) return;
    }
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

void ScriptQueue::finish(const Job& job, ScriptResult result) {
    finished_.push_back({job.id, std::move(result)});
    bytes_held_ += result_size(finished_.back()) - job.size;
}

void ScriptQueue::advance() {
    started_.remove_if([&](Job& job) {
        std::optional<ScriptResult> result = job.run.verdict(now());
        if (result) finish(job, std::move(*result));
        return result.has_value();
    });
    start_waiting_jobs();
}

void ScriptQueue::start_waiting_jobs() {
    const auto has_process = [](const Job& job) { return job.run.has_process(); };
    auto processes = static_cast<std::size_t>(std::count_if(started_.begin(), started_.end(), has_process));
    for (; !waiting_.empty() && processes < most_processes_ && waiting_.front().run.start(now()); ++processes) {
        started_.splice(started_.end(), waiting_, waiting_.begin());
    }
}

bool ScriptQueue::sleep(Instant deadline, std::span<pollfd> others) {
    const Instant start = now();
    for (const Job& job : started_) deadline = std::min(deadline, job.run.next_check(start));
    if (!waiting_.empty()) deadline = std::min(deadline, start + task_retry_interval);

    std::vector<pollfd> watched{others.begin(), others.end()};
    watched.push_back({child_exits_.get(), POLLIN, 0});
    ::poll(watched.data(), watched.size(), poll_timeout(deadline));
    signalfd_siginfo signal{};
    while (::read(child_exits_.get(), &signal, sizeof signal) > 0) continue;
    std::copy_n(watched.begin(), others.size(), others.begin());
    return std::any_of(others.begin(), others.end(), [](const pollfd& other) { return other.revents != 0; });
}

}  // namespace vpn::platform
