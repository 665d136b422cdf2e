#pragma once

#include <poll.h>

#include <list>
#include <span>
#include <vector>

#include "platform/helper/protocol.hpp"
#include "platform/helper/script_run.hpp"

namespace vpn::platform {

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
    void wait(std::span<pollfd> others);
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
