#pragma once

#include <poll.h>

#include <list>
#include <optional>
#include <span>
#include <vector>

#include "core/base/script.hpp"
#include "platform/files.hpp"
#include "platform/helper/protocol.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {

/// One script from its start to its verdict, with its temporary files. Destroying it early kills it.
class ScriptRun {
public:
    struct Order {
        Hook hook = Hook::up;
        Command command;
        std::optional<std::string> input_file;
        std::string temporary_directory;
        Duration time_limit{};
    };

    explicit ScriptRun(Order order) : order_{std::move(order)} {}
    ScriptRun(const ScriptRun&) = delete;
    ScriptRun& operator=(const ScriptRun&) = delete;
    ~ScriptRun();

    /// False if the limit on tasks forbids it for now. Any other failure shows in the verdict.
    bool start(Instant now);
    /// Never blocks. Nothing while the script runs or its verdict is deferred.
    std::optional<ScriptResult> verdict(Instant now);

    [[nodiscard]] Hook hook() const { return order_.hook; }
    [[nodiscard]] bool has_process() const { return process_ != 0; }
    /// When verdict() should be called again if no child exits before.
    [[nodiscard]] Instant next_check(Instant now) const;

private:
    void make_files();
    [[nodiscard]] std::string read_own_file(std::string_view name) const;
    std::optional<ScriptResult> judge();
    [[nodiscard]] ScriptResult conclude(std::string problem) const;
    void kill();

    Order order_;
    std::optional<TemporaryFolder> folder_;
    pid_t process_ = 0;
    int status_ = 0;
    bool deferred_ = false;
    Instant deadline_ = never;
    std::string failure_;
};

/// Runs scripts a few at a time, in the order given. A deferred verdict takes up no place.
class ScriptQueue {
public:
    /// Blocks SIGCHLD, in order to wait for it.
    ScriptQueue();

    /// Throws if the queue has no room.
    void add(std::uint64_t id, const Script& script, const Policy& policy);
    void cancel(std::uint64_t id, bool kill);
    ScriptResult run_and_wait(const Script& script, const Policy& policy);
    /// Gives up the scripts whose verdict nobody will hear, and waits up to `limit` for those that keep accounts.
    void wind_down(Duration limit);

    /// Serves the scripts until one of them finishes or poll() has something to say about one of `others`.
    void wait(std::span<pollfd> others, Instant deadline = never);
    [[nodiscard]] bool is_idle() const { return waiting_.empty() && started_.empty(); }
    [[nodiscard]] bool has_results() const { return !finished_.empty(); }
    /// As many as fit one message.
    std::vector<FinishedScript> take_results();

private:
    struct Job {
        Job(std::uint64_t job_id, const Script& script, const Policy& policy);

        std::uint64_t id;
        std::size_t size;
        ScriptRun run;
    };

    void finish(const Job& job, ScriptResult result);
    void advance();
    void start_waiting_jobs();
    bool sleep(Instant deadline, std::span<pollfd> others = {});

    std::size_t most_processes_;
    Fd child_exits_;
    std::list<Job> waiting_;
    std::list<Job> started_;
    std::list<FinishedScript> finished_;
    std::size_t bytes_held_ = 0;
};

}  // namespace vpn::platform
