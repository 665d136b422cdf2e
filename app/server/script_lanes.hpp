#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "platform/host/script.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// Runs scripts side by side, but those of one lane in order: a client's old disconnect must not overtake its new
/// connect. Handlers are not called once this is destroyed.
class ScriptLanes {
public:
    using Handler = std::function<void(const platform::ScriptResult&)>;

    /// `after_each` is called after each script's own handler.
    ScriptLanes(platform::Host& host, std::function<void()> after_each)
        : host_{host}, after_each_{std::move(after_each)} {}

    void run(const std::string& lane, platform::Script script, Handler done);
    /// The lane's next script fails instead of running, unless it has started or undoes something.
    void abandon(const std::string& lane);
    [[nodiscard]] bool idle() const { return lanes_.empty(); }

private:
    struct Job {
        platform::Script script;
        Handler done;
        std::uint64_t number = 0;  ///< the host's, once it is first in its lane
    };

    void start(const std::string& lane);
    void finish(const std::string& lane, const platform::ScriptResult& result);

    platform::Host& host_;
    std::function<void()> after_each_;
    std::map<std::string, std::list<Job>> lanes_;
    std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
};

}  // namespace vpn::app
