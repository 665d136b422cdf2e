#include "app/server/script_lanes.hpp"

#include "core/base/error.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

/// A client that reconnects faster than its scripts run is refused beyond this.
constexpr std::size_t max_lane_length = 16;

bool is_cleanup(const platform::Script& script) {
    return script.hook == platform::Hook::client_disconnect ||
           (script.hook == platform::Hook::learn_address && script.arguments.front() == "delete");
}

}  // namespace

void ScriptLanes::run(const std::string& lane, platform::Script script, Handler done) {
    std::list<Job>& jobs = lanes_[lane];
    if (jobs.size() >= max_lane_length && !is_cleanup(script)) return done({.problem = "has too many runs waiting"});
    jobs.push_back({std::move(script), std::move(done)});
    if (jobs.size() == 1) start(lane);
}

void ScriptLanes::abandon(const std::string& lane) {
    const auto found = lanes_.find(lane);
    if (found == lanes_.end()) return;
    const Job& next = found->second.front();
    if (!is_cleanup(next.script)) host_.cancel_script(next.number);
}

void ScriptLanes::start(const std::string& lane) {
    try {
        Job& job = lanes_.at(lane).front();
        job.number = host_.run_script(
            job.script, [this, lane, alive = std::weak_ptr{alive_}](const platform::ScriptResult& result) {
                if (alive.expired()) return;
                finish(lane, result);
                after_each_();
            });
    } catch (const Error& error) {
        finish(lane, platform::ScriptResult::fault(std::string{"could not run: "} + error.what()));
    }
}

void ScriptLanes::finish(const std::string& lane, const platform::ScriptResult& result) {
    std::list<Job>& jobs = lanes_.at(lane);
    const Handler done = std::move(jobs.front().done);
    jobs.pop_front();
    if (jobs.empty()) {
        lanes_.erase(lane);
    } else {
        start(lane);
    }
    done(result);
}

}  // namespace vpn::app
