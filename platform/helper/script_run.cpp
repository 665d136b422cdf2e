#include "platform/helper/script_run.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"

namespace vpn::platform {
namespace {

constexpr Duration deferred_check_interval = 20ms;
constexpr std::size_t longest_script_output = std::size_t{256} << 10;
constexpr int deferring_status = 2;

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

}  // namespace vpn::platform
