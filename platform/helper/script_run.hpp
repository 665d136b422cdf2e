#pragma once

#include <map>

#include "platform/files.hpp"
#include "platform/helper/plugin_process.hpp"

namespace vpn::platform {

/// A deferred check may write its verdict after its folder has been removed. If another user could make a folder of
/// that name, the write would follow their link. So in a place such as /tmp, the folders go inside one that stays.
class Shelters {
public:
    Shelters() = default;
    Shelters(const Shelters&) = delete;
    Shelters& operator=(const Shelters&) = delete;
    ~Shelters();

    /// `place` itself, unless others may write to it. Call it while acting as the script's user.
    std::string parent_in(const std::string& place);
    /// Leaves them behind, empty, for a check that may outlast the helper.
    void keep() { is_kept_ = true; }

private:
    struct Shelter {
        std::string path;
        Account owner;
    };
    std::map<std::pair<std::string, std::uint32_t>, Shelter> shelters_;  ///< by place and user
    bool is_kept_ = false;
};

/// One script, or one call to a plugin, from its start to its verdict, with its temporary files. Destroying it early
/// kills a script.
class ScriptRun {
public:
    /// `plugin` is null for a script. Throws if the policy does not allow it.
    ScriptRun(const Script& script, const Policy& policy, std::shared_ptr<PluginProcess> plugin, Shelters& shelters);
    ~ScriptRun();

    /// For the response to a challenge, whose verdict goes into the files of the login that put it.
    void share_files_of(const ScriptRun& login);
    /// False if the limit on tasks forbids it for now, or the plugin is busy. Any other failure shows in the verdict.
    bool start(Instant now);
    /// Never blocks. Nothing while the script runs or its verdict is deferred, but once for a login that is pending.
    std::optional<ScriptResult> verdict(Instant now);
    /// Those of the question, which cannot be put any more.
    void forget_secrets();

    [[nodiscard]] Hook hook() const { return script_.hook; }
    /// Without its arguments, environment and input.
    [[nodiscard]] const Script& script() const { return script_; }
    [[nodiscard]] bool has_process() const { return process_ != 0; }
    [[nodiscard]] bool awaits_login() const { return deferred_ && hook() == Hook::user_pass_verify; }
    /// When verdict() should be called again if no child exits before, and no plugin replies.
    [[nodiscard]] Instant next_check(Instant now) const;

private:
    using Answer = PluginReply::Answer;

    void make_files();
    void wipe_input_file() const;
    void name_login_files(const TemporaryFolder& folder);
    [[nodiscard]] std::string read_own_file(std::string_view name) const;
    void call_plugin(bool is_repeat, Instant now);
    /// These two give a verdict only for a fault.
    std::optional<ScriptResult> hear_script();
    std::optional<ScriptResult> hear_plugin(Instant now);
    std::optional<ScriptResult> judge(Instant now);
    std::optional<ScriptResult> look_for_pending(Instant now);
    [[nodiscard]] ScriptResult conclude(std::string problem) const;
    void kill();

    Script script_;
    Command command_;
    std::optional<Buffer> input_;  ///< not a string, which would keep a short text in this object
    std::string parent_folder_;
    Duration time_limit_;
    bool exports_certificate_;
    std::shared_ptr<PluginProcess> plugin_;
    Shelters& shelters_;

    std::optional<TemporaryFolder> folder_;
    pid_t process_ = 0;
    std::shared_ptr<const PluginProcess::Call> call_;
    Instant repeat_at_ = never;
    std::optional<Answer> answer_;
    std::string text_;  ///< with a refusal, what to log; else a plugin's directives
    bool deferred_ = false;
    bool has_written_verdict_ = false;
    Instant began_{};
    Instant next_look_{};
    Instant deadline_ = never;
    std::string failure_;
};

}  // namespace vpn::platform
