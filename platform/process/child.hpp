#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/base/time.hpp"
#include "platform/fd.hpp"
#include "platform/process/account.hpp"
#include "platform/process/pipe.hpp"

namespace vpn::platform {

/// The usual soft limit of 1,024 is for programs that call select().
void raise_descriptor_limit();

/// Whether one more may go to a caller, and still leave enough to read a CRL or answer `vpn status`.
/// `any` is any open descriptor.
bool has_spare_descriptors(const Fd& any);

// Child processes. All of this is for a parent with one thread.

/// Runs `body` in a forked child, which exits with its result and runs no destructor of the parent's objects.
/// An Error that escapes is logged and gives its code.
pid_t fork_child(const std::function<int()>& body);
/// Waits for the child and returns its status as waitpid does.
int reap(pid_t child);
/// Kills a child and its process group, which may belong to `owner`, and reaps it. Nothing if it cannot be killed.
std::optional<int> kill_group(pid_t leader, const std::optional<Account>& owner);
/// "exited with status 1", "was killed by signal 9".
std::string describe_status(int status);

/// Returns what `work` returned in a short-lived child, or throws what it threw.
Message compute_in_child(const std::function<Message()>& work);

/// Closes every descriptor above stderr but these.
void close_descriptors_except(std::vector<int> kept);
/// Null-terminated, and pointing into `strings`.
std::vector<char*> c_strings(const std::vector<std::string>& strings);
/// Gives a program that is about to be executed the signal handling that it expects.
void reset_signals();

struct Command {
    std::vector<std::string> words;        ///< the program's path, then its arguments; there is no shell and no search
    std::vector<std::string> environment;  ///< NAME=value, and nothing is inherited
    std::string directory;
    std::optional<Account> account;
    std::string input;  ///< for its stdin
    int output = -1;    ///< its stdout, if that is not to be ours
};

/// Starts the command in a process group of its own. Nothing if the limit on tasks forbids that for now.
/// Throws if it cannot be executed.
std::optional<pid_t> spawn(const Command& command);

/// Becomes the user's own command, found in $PATH. If it cannot, it logs why and returns the status that a shell would.
int execute_in_place(const std::vector<std::string>& words);

/// The path of a system program, whatever $PATH says.
std::optional<std::string> find_system_program(const std::string& name);
/// Runs one to its end, and returns its stdout. Throws unless it succeeds within `limit`.
std::string run_system_program(std::vector<std::string> words, const std::string& input = {}, Duration limit = 10s);

}  // namespace vpn::platform
