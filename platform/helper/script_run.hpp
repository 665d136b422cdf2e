#pragma once

#include <optional>

#include "core/base/script.hpp"
#include "platform/files.hpp"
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

}  // namespace vpn::platform
