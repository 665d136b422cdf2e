#pragma once

#include <poll.h>

#include <list>
#include <span>
#include <vector>

#include "core/base/script.hpp"
#include "platform/helper/script_run.hpp"

namespace vpn::platform {

/// Runs scripts a few at a time, in the order given, and each plugin's calls one at a time. A deferred verdict takes up
/// no place.
class ScriptQueue {
public:
    /// Blocks SIGCHLD, in order to wait for it.
    ScriptQueue();

    /// Waits for each to open. If one fails it throws, and none is left.
    std::vector<HookSet> open_plugins(const Environment& environment, const Policy& policy, const PluginMain& main);
    void close_plugins();

    /// Throws if the queue has no room.
    void add(std::uint64_t id, const Script& script, const Policy& policy);
    void cancel(std::uint64_t id, bool kill);
    ScriptResult run_and_wait(const Script& script, const Policy& policy);
    /// Gives up the scripts whose verdict nobody will hear, and waits up to `limit` for those that keep accounts.
    void wind_down(Duration limit);

    /// Serves the scripts and plugins until there may be news of them, or poll() has some of one of `others`.
    void wait(std::span<pollfd> others, Instant deadline = never);
    [[nodiscard]] bool is_idle() const { return waiting_.empty() && started_.empty(); }
    /// Not while all that is under way is waiting for somebody's login.
    [[nodiscard]] bool may_change_host() const;
    [[nodiscard]] bool has_results() const { return !finished_.empty(); }
    /// As many as fit one message.
    std::vector<FinishedScript> take_results();

private:
    struct Job {
        Job(std::uint64_t job_id, const Script& script, const Policy& policy, std::shared_ptr<PluginProcess> plugin,
            Shelters& shelters);

        std::uint64_t id;
        std::size_t size;
        ScriptRun run;
        bool is_wanted = true;
    };

    [[nodiscard]] std::shared_ptr<PluginProcess> plugin_for(const Script& script) const;
    void report(std::uint64_t id, ScriptResult result);
    void finish(const Job& job, ScriptResult result);
    void advance();
    void start_waiting_jobs();
    void sleep(Instant deadline, std::span<pollfd> others = {});

    std::size_t most_processes_;
    Fd child_exits_;
    Shelters shelters_;
    std::vector<std::shared_ptr<PluginProcess>> plugins_;
    std::list<Job> waiting_;
    std::list<Job> started_;
    std::list<FinishedScript> finished_;
    std::size_t bytes_held_ = 0;
};

}  // namespace vpn::platform
