#include "platform/process/child.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

constexpr std::string_view system_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
constexpr int cannot_execute_status = 126;
constexpr int not_found_status = 127;

void close_descriptor_range(unsigned first, unsigned last) {
    if (first > last || ::syscall(SYS_close_range, first, last, 0) == 0) return;
    for (const std::string& name : list_directory("/proc/self/fd")) {  // before Linux 5.9
        const unsigned fd = parse_number<unsigned>(name).value_or(0);
        if (fd >= first && fd <= last) ::close(static_cast<int>(fd));
    }
}

Fd input_descriptor(const std::string& input) {
    if (input.empty()) return open_for_reading("/dev/null");
    Fd file{::memfd_create("input", MFD_CLOEXEC)};
    write_all(file.get(), input, "a program's input");
    ::lseek(file.get(), 0, SEEK_SET);
    return file;
}

/// Returns only on failure, with errno set.
void execute_command(const Command& command, const Fd& input) {
    reset_signals();
    if (::setpgid(0, 0) != 0 || ::dup2(input.get(), STDIN_FILENO) < 0) return;
    if (command.output >= 0 && ::dup2(command.output, STDOUT_FILENO) < 0) return;
    if (!command.directory.empty() && ::chdir(command.directory.c_str()) != 0) return;
    if (command.account && !become(*command.account)) return;
    ::execve(command.words.at(0).c_str(), c_strings(command.words).data(), c_strings(command.environment).data());
}

std::string_view execution_fix(int error) {
    if (error == ENOEXEC) return "start it with a line such as #!/bin/sh";
    if (error == EACCES) return "make it executable for the user that runs it";
    return error == ENOENT ? "check its path and its #! line" : "";
}

}  // namespace

void raise_descriptor_limit() {
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool has_spare_descriptors(const Fd& any) {
    constexpr rlim_t reserve = 32;
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return true;
    // The kernel always gives out the lowest free number, so the highest ones stay free.
    const Fd next{::fcntl(any.get(), F_DUPFD_CLOEXEC, 0)};
    return next && static_cast<rlim_t>(next.get()) < limit.rlim_cur - std::min(reserve, limit.rlim_cur / 4);
}

pid_t fork_child(const std::function<int()>& body) {
    const pid_t child = ::fork();
    if (child < 0) throw os_error("start a process", errno, "raise the limit on tasks (TasksMax, or ulimit -u)");
    if (child > 0) return child;
    try {
        ::_exit(body());
    } catch (const std::exception& error) {
        log::error("{}", error.what());
        ::_exit(static_cast<int>(error_of(error).code()));
    }
}

int reap(pid_t child) {
    int status = 0;
    uninterrupted([&] { return ::waitpid(child, &status, 0); });
    return status;
}

std::optional<int> kill_group(pid_t leader, const std::optional<Account>& owner) {
    const auto strike = [&] {
        ::kill(-leader, SIGKILL);
        return ::kill(leader, SIGKILL) == 0;  // it may have left its group
    };
    const bool killed = strike();
    const ActingAs acting{owner};  // a service may lack CAP_KILL
    return strike() || killed ? std::optional{reap(leader)} : std::nullopt;
}

std::string describe_status(int status) {
    return WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                               : fmt::format("exited with status {}", WEXITSTATUS(status));
}

Message compute_in_child(const std::function<Message()>& work) {
    auto ends = Pipe::make_pair();
    // The exit status says whether the message is the result or an error's text.
    const pid_t child = fork_child([&] {
        try {
            return ends.second.send(work()) ? 0 : 1;
        } catch (const Error& error) {
            ends.second.send({to_buffer(bytes_of(error.what()))});
            return static_cast<int>(error.code());
        }
    });
    ends.second.close();
    std::optional<Message> answer = ends.first.receive();
    const int status = reap(child);
    if (!answer || !WIFEXITED(status)) throw Error{"a child process " + describe_status(status), ""};
    if (status != 0) throw Error{text_of(answer->bytes), "", static_cast<ExitCode>(WEXITSTATUS(status))};
    return std::move(*answer);
}

void close_descriptors_except(std::vector<int> kept) {
    std::sort(kept.begin(), kept.end());
    unsigned first = STDERR_FILENO + 1;
    for (const int fd : kept) {
        if (fd < static_cast<int>(first)) continue;
        close_descriptor_range(first, static_cast<unsigned>(fd) - 1);
        first = static_cast<unsigned>(fd) + 1;
    }
    close_descriptor_range(first, UINT32_MAX);
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

void reset_signals() {
    for (int number = 1; number < NSIG; ++number) ::signal(number, SIG_DFL);
    sigset_t none{};
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

std::optional<pid_t> spawn(const Command& command) {
    const Fd input = input_descriptor(command.input);
    auto ends = Pipe::make_pair();
    const pid_t child = ::fork();
    if (child < 0 && errno == EAGAIN) return std::nullopt;
    if (child < 0) throw os_error("run " + command.words.at(0));
    if (child == 0) {
        execute_command(command, input);
        const auto error = static_cast<std::uint8_t>(errno);
        ends.second.send({{error}});
        ::_exit(cannot_execute_status);
    }
    ends.second.close();
    // A successful exec closes the channel without a word.
    const std::optional<Message> failure = ends.first.receive();
    if (!failure) return child;
    reap(child);
    const int error = failure->bytes.at(0);
    if (error == EAGAIN) return std::nullopt;
    throw os_error("run " + command.words.at(0), error, execution_fix(error));
}

int execute_in_place(const std::vector<std::string>& words) {
    ::execvp(words.at(0).c_str(), c_strings(words).data());
    const int error = errno;
    log::error(
        "{}",
        os_error("run " + words[0], error, error == ENOENT ? "check the command's name" : execution_fix(error)).what());
    return error == ENOENT ? not_found_status : cannot_execute_status;
}

std::optional<std::string> find_system_program(const std::string& name) {
    for (const std::string_view folder : split(system_path, ':')) {
        std::string path = fmt::format("{}/{}", folder, name);
        if (::access(path.c_str(), X_OK) == 0) return path;
    }
    return std::nullopt;
}

std::string run_system_program(std::vector<std::string> words, const std::string& input, Duration limit) {
    const std::string name = words.at(0);
    words[0] = find_system_program(name).value_or("/usr/bin/" + name);
    const Fd output{::memfd_create("output", MFD_CLOEXEC)};
    const std::optional<pid_t> child = spawn({.words = std::move(words),
                                              .environment = {fmt::format("PATH={}", system_path)},
                                              .input = input,
                                              .output = output.get()});
    if (!child) throw os_error("run " + name, EAGAIN);
    int status = 0;
    for (const Instant deadline = now() + limit; ::waitpid(*child, &status, WNOHANG) == 0; ::usleep(1000)) {
        if (now() >= deadline) ::kill(-*child, SIGKILL);
    }
    if (status != 0) throw Error{fmt::format("{} {}", name, describe_status(status)), ""};
    ::lseek(output.get(), 0, SEEK_SET);
    return read_all(output.get(), "the output of " + name);
}

}  // namespace vpn::platform
