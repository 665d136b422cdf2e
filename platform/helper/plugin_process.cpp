#include "platform/helper/plugin_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/format.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

/// So that a plugin that dies at every login cannot keep the machine busy.
constexpr Duration plugin_restart_interval = 500ms;
constexpr Duration plugin_closing_time = 2s;
constexpr std::size_t longest_plugin_line = 4096;

/// Signals for the whole service must not end the plugin before its `down`. Programs that it runs inherit a signal
/// that is ignored, but not one that is caught.
void outlast_signals() {
    reset_signals();
    for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE}) ::signal(number, [](int) {});
}

void log_plugin_line(std::string_view line) {
    log::Level level = log::Level::info;
    if (line.size() >= 3 && line[0] == '<' && line[2] == '>' && line[1] >= '0' &&
        line[1] - '0' <= static_cast<int>(log::Level::debug)) {
        level = static_cast<log::Level>(line[1] - '0');
        line.remove_prefix(3);
    }
    if (!line.empty()) log::write(level, "{}", fmt::make_format_args(line), false);
}

}  // namespace

PluginProcess::~PluginProcess() try {
    if (!running_) return;
    running_->calls.close();
    for (const Instant patience = now() + plugin_closing_time; !has_exited() && now() < patience; ::usleep(1000)) {
        log_output();
    }
    log_output();
    kill_group(running_->process, module_.account);
} catch (const std::exception& error) {
    log::debug("after a plugin: {}", error.what());
    return;
}

void PluginProcess::start() {
    auto calls = Pipe::make_pair();
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw os_error("open a pipe");
    Fd output{ends[0]};
    const Fd its_output{ends[1]};
    const pid_t process = fork_child([&] {
        ::setpgid(0, 0);
        ::prctl(PR_SET_NAME, "vpn-plugin", 0, 0, 0);
        outlast_signals();
        for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(its_output.get(), fd);
        close_descriptors_except({calls.second.fd()});
        if (::chdir(module_.directory.c_str()) != 0) return 1;
        main_(module_, calls.second);
        return 0;
    });
    ::setpgid(process, process);
    ::fcntl(output.get(), F_SETFL, O_NONBLOCK);
    // A message is read or written only when the other end is ready for it, unless that has been stopped.
    const timeval patience{1, 0};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
        ::setsockopt(calls.first.fd(), SOL_SOCKET, option, &patience, sizeof patience);
    }
    running_ = std::make_shared<Running>(Running{process, std::move(calls.first), std::move(output)});
}

bool PluginProcess::get_ready(Instant now) {
    if (!running_ && now >= next_start_) {
        next_start_ = now + plugin_restart_interval;
        start();
    }
    return running_ && !open_call_;
}

std::shared_ptr<const PluginProcess::Call> PluginProcess::call(PluginCall call, Duration limit, Instant now) {
    auto made = open_call_ = std::make_shared<Call>(Call{.life = running_});
    limit_ = limit;
    deadline_ = deadline_after(now, limit);
    if (is_demoted_) call.account = module_.account;
    if (!running_->calls.send({codec::encode(call)})) end();
    return made;
}

void PluginProcess::add_watches(std::vector<pollfd>& watched) const {
    if (!running_) return;
    for (const int fd : {running_->calls.fd(), running_->output.get()}) watched.push_back({fd, POLLIN, 0});
}

void PluginProcess::advance(Instant now) {
    if (!running_) return;
    log_output();
    if (sleep_unless_readable(0s, running_->calls.fd())) {
        const std::optional<Message> message = running_->calls.receive();
        std::optional<PluginReply> decoded = message ? codec::decode<PluginReply>(message->bytes) : std::nullopt;
        if (!decoded || !open_call_) return end();
        if (decoded->answer == PluginReply::Answer::fault) return end(std::move(decoded->text));
        std::exchange(open_call_, nullptr)->reply = std::move(decoded);
        reports_faults_ = true;
    }
    // Its children may keep the pipe open.
    if (has_exited()) return end();
    if (now < deadline()) return;
    open_call_->is_overrun = true;
    end(fmt::format("took longer than {:g} s", in_seconds(limit_)));
}

bool PluginProcess::has_exited() const {
    siginfo_t child{};
    return ::waitid(P_PID, static_cast<id_t>(running_->process), &child, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           child.si_pid != 0;
}

void PluginProcess::log_output() {
    std::array<char, 65536> chunk{};
    const ssize_t count = running_->output ? ::read(running_->output.get(), chunk.data(), chunk.size()) : -1;
    if (count == 0) running_->output = Fd{};
    std::string& line = running_->partial_line;
    for (const char letter : std::string_view{chunk.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))}) {
        if (letter == '\n') {
            log_plugin_line(std::exchange(line, {}));
        } else if (line.size() < longest_plugin_line) {
            line += letter;
        }
    }
}

void PluginProcess::end(std::string reason) {
    log_output();
    const std::optional<int> status = kill_group(std::exchange(running_, nullptr)->process, module_.account);
    if (reason.empty()) reason = status ? describe_status(*status) : "does not answer";
    // Its client may have gone, and then nobody else would say so.
    if (reports_faults_) log::warning("the plugin {} {}; it will be started again", module_.words.at(0), reason);
    if (open_call_) std::exchange(open_call_, nullptr)->reply = {PluginReply::Answer::fault, std::move(reason)};
}

}  // namespace vpn::platform
