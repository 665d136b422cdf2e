#include "platform/helper/script_run.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/helper/checks.hpp"

namespace vpn::platform {
namespace {

/// A deferred verdict is looked for this often at first, and ever more seldom: a thousand people may be logging in.
constexpr Duration first_look_interval = 20ms;
constexpr Duration last_look_interval = 400ms;
constexpr Duration plugin_repeat_interval = 100ms;
constexpr std::size_t longest_script_output = std::size_t{256} << 10;
constexpr int deferring_status = 2;

/// No fault: a person may have let a prompt lapse, and a client that tried again would keep prompting them.
ScriptResult overrun(const std::string& problem) {
    return {false, problem, "the check " + problem};
}

bool has_verdict_file(Hook hook) {
    return hook == Hook::user_pass_verify || hook == Hook::client_connect;
}

}  // namespace

Shelters::~Shelters() try {
    if (is_kept_) return;
    for (const auto& [key, shelter] : shelters_) {
        const ActingAs owner{shelter.owner};
        ::rmdir(shelter.path.c_str());
    }
} catch (const Error& error) {
    log::debug("after the scripts: {}", error.what());
    return;
}

std::string Shelters::parent_in(const std::string& place) {
    struct stat status {};
    if (::stat(place.c_str(), &status) != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return place;
    Shelter& shelter = shelters_[{place, ::geteuid()}];
    // A cleaner may have removed it, and somebody else taken the name.
    if (::lstat(shelter.path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid())
        shelter = {make_private_folder(place), {::geteuid(), ::getegid()}};
    return shelter.path;
}

ScriptRun::ScriptRun(const Script& script, const Policy& policy, std::shared_ptr<PluginProcess> plugin,
                     Shelters& shelters)
    : script_{script.hook, {}, {}, {}, script.certificate, script.about, script.plugin},
      command_{script_command(script, policy)},
      time_limit_{hook() == Hook::user_pass_verify ? policy.verdict_time_limit : policy.script_time_limit},
      exports_certificate_{hook() == Hook::tls_verify && !policy.certificate_directory.empty()},
      plugin_{std::move(plugin)},
      shelters_{shelters} {
    if (script.input_file) input_ = to_buffer(bytes_of(*script.input_file));
    const std::string& folder = exports_certificate_ ? policy.certificate_directory : policy.temporary_directory;
    parent_folder_ = absolute_path(folder.empty() ? "/tmp" : folder, policy.working_directory);
    // As OpenVPN does: a client once its tunnel is up, and a server before it hears anybody.
    if (plugin_ && (hook() == Hook::started || (policy.serves_many && !has_trait(hook(), HookTraits::privileged)))) {
        plugin_->give_up_root();
    }
}

// Files are handled as the script's own user: a service may lack CAP_CHOWN.
ScriptRun::~ScriptRun() {
    // One that is cut short may have handed its question on already.
    const bool may_answer = deferred_ ? !has_written_verdict_ : folder_ && !answer_ && has_verdict_file(hook());
    if (may_answer) shelters_.keep();
    try {
        kill();
        const ActingAs owner{command_.account};
        wipe_input_file();
        folder_.reset();
    } catch (const std::exception& error) {
        log::debug("after a script: {}", error.what());
    }
}

void ScriptRun::kill() {
    if (process_ != 0) kill_group(std::exchange(process_, 0), command_.account);
}

void ScriptRun::forget_secrets() {
    command_.environment.clear();
    if (input_) input_ = Buffer(input_->size());
}

/// Or a password would stay in the blocks that the file gives back.
void ScriptRun::wipe_input_file() const {
    if (!folder_ || !input_) return;
    const Fd file{::open(folder_->file("input").c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    std::ignore = ::write(file.get(), Buffer(input_->size()).data(), input_->size());
}

void ScriptRun::name_login_files(const TemporaryFolder& folder) {
    command_.environment.push_back("auth_control_file=" + folder.file("verdict"));
    command_.environment.push_back("auth_pending_file=" + folder.file("pending"));
    command_.environment.push_back("auth_failed_reason_file=" + folder.file("output"));
}

void ScriptRun::share_files_of(const ScriptRun& login) {
    if (login.folder_) name_login_files(*login.folder_);
}

void ScriptRun::make_files() {
    if (folder_ || (!input_ && !has_verdict_file(hook()) && !exports_certificate_)) return;
    const ActingAs owner{command_.account};
    const TemporaryFolder& folder = folder_.emplace(shelters_.parent_in(parent_folder_));
    const auto make = [&](std::string_view name, std::string_view content = {}) {
        std::string path = folder.file(name);
        write_all(open_for_writing(path, false, private_file).get(), content, path);
        return path;
    };
    std::vector<std::string>& environment = command_.environment;
    if (exports_certificate_) environment.push_back("peer_cert=" + make("certificate.pem", script_.certificate));
    if (input_) {
        const std::string path = make("input", text_of(*input_));
        hook() == Hook::client_key_verify ? environment.push_back("metadata_file=" + path)
                                          : command_.words.push_back(path);
    }
    if (hook() == Hook::user_pass_verify) {
        for (const char* name : {"verdict", "pending", "output"}) make(name);
        name_login_files(folder);
    } else if (hook() == Hook::client_connect) {
        command_.words.push_back(make("output"));
        environment.push_back("client_connect_config_file=" + command_.words.back());
        environment.push_back("client_connect_deferred_file=" + make("verdict"));
    }
}

void ScriptRun::call_plugin(bool is_repeat, Instant now) {
    PluginCall call{hook(), is_repeat, command_.words, command_.environment, script_.certificate};
    if (script_.about) call.client = script_.about->client;
    call_ = plugin_->call(std::move(call), time_limit_, now);
    repeat_at_ = never;
}

bool ScriptRun::start(Instant now) {
    try {
        if (plugin_ && !plugin_->get_ready(now)) return false;
        make_files();
        if (plugin_) {
            call_plugin(false, now);
        } else if (process_ = spawn(command_).value_or(0); process_ == 0) {
            return false;
        }
    } catch (const Error& error) {
        failure_ = fmt::format("did not start: {}", error.what());
    }
    if (has_trait(hook(), HookTraits::judges)) forget_secrets();  // the verdict may be long in coming
    began_ = now;
    deadline_ = deadline_after(now, time_limit_);
    return true;
}

std::optional<ScriptResult> ScriptRun::verdict(Instant now) try {
    if (!failure_.empty()) return ScriptResult::fault(failure_);
    std::optional<ScriptResult> result = plugin_ ? hear_plugin(now) : hear_script();
    if (!result && answer_) result = judge(now);
    if (result || now < deadline_) return result;
    kill();
    return overrun(fmt::format("took longer than {:g} s", in_seconds(time_limit_)));
} catch (const Error& error) {
    return ScriptResult::fault(fmt::format("gave no verdict: {}", error.what()));
}

std::optional<ScriptResult> ScriptRun::hear_script() {
    int status = 0;
    if (process_ == 0 || ::waitpid(process_, &status, WNOHANG) != process_) return std::nullopt;
    process_ = 0;
    if (WIFSIGNALED(status)) return ScriptResult::fault(describe_status(status));
    const bool may_defer = hook() == Hook::user_pass_verify || hook() == Hook::challenge_response;
    answer_ = status == 0                                            ? Answer::yes
              : may_defer && WEXITSTATUS(status) == deferring_status ? Answer::later
                                                                     : Answer::no;
    if (answer_ == Answer::no) text_ = describe_status(status);
    return std::nullopt;
}

std::optional<ScriptResult> ScriptRun::hear_plugin(Instant now) {
    const std::optional<PluginReply>& reply = call_->reply;
    if (!reply) return std::nullopt;
    if (reply->answer == Answer::fault)
        return call_->is_overrun ? overrun(reply->text) : ScriptResult::fault(reply->text);
    answer_ = reply->answer;
    text_ = answer_ == Answer::no ? "refused" : reply->text;
    if (answer_ == Answer::yes) deferred_ = false;
    if (answer_ == Answer::yes || answer_ == Answer::no) return std::nullopt;
    if (call_->life.expired()) return ScriptResult::fault("ended before it gave its verdict");
    if (answer_ == Answer::ask_again) repeat_at_ = std::min(repeat_at_, now + plugin_repeat_interval);
    if (now >= repeat_at_ && plugin_->get_ready(now)) call_plugin(true, now);
    return std::nullopt;
}

std::optional<ScriptResult> ScriptRun::judge(Instant now) {
    if (answer_ == Answer::no) return conclude(text_);
    // A response's verdict is the login's to wait for.
    if (hook() == Hook::challenge_response) return conclude("");
    if (answer_ == Answer::yes && hook() != Hook::client_connect) return conclude("");

    if (deferred_ && now < std::min(next_look_, deadline_)) return std::nullopt;
    next_look_ = now + std::clamp((now - began_) / 16, first_look_interval, last_look_interval);
    next_look_ += first_look_interval - next_look_.time_since_epoch() % first_look_interval;  // along with the others
    const std::string verdict = read_own_file("verdict");
    has_written_verdict_ = verdict.starts_with('1') || verdict.starts_with('0');
    if (has_written_verdict_) return conclude(verdict.starts_with('1') ? "" : "refused in its deferred verdict");
    // Once deferred, an empty file is one that is being rewritten, and no consent.
    if (!deferred_ && answer_ == Answer::yes && verdict.empty()) return conclude("");
    const bool is_new = !std::exchange(deferred_, true);
    return is_new && hook() == Hook::user_pass_verify ? look_for_pending(now) : std::nullopt;
}

std::optional<ScriptResult> ScriptRun::look_for_pending(Instant now) {
    const std::string file = read_own_file("pending");
    if (file.empty()) return std::nullopt;
    std::optional<PendingLogin> pending = PendingLogin::parse(file);
    if (!pending) {
        throw Error{"its auth_pending_file is malformed",
                    fmt::format("write three lines: seconds, a method, and up to {} bytes for the client",
                                PendingLogin::max_text_size)};
    }
    time_limit_ = Seconds{pending->seconds};
    deadline_ = deadline_after(now, time_limit_);
    return ScriptResult{.pending = std::move(pending)};
}

ScriptResult ScriptRun::conclude(std::string problem) const {
    const bool success = problem.empty();
    std::string output;
    if (success && hook() == Hook::client_connect) output = read_own_file("output");
    if (success && hook() == Hook::client_connect_v2) output = text_;
    if (!success && hook() == Hook::user_pass_verify) output = trim(read_own_file("output"));
    return {success, std::move(problem), std::move(output)};
}

std::string ScriptRun::read_own_file(std::string_view name) const {
    if (!folder_) return {};
    const ActingAs owner{command_.account};
    const std::string path = folder_->file(name);
    const Fd file{::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    if (!file && errno == ENOENT) return {};
    if (!file) throw os_error("read " + path);
    return read_all(file.get(), path, longest_script_output);
}

Instant ScriptRun::next_check(Instant now) const {
    if (deferred_) return std::min(deadline_, next_look_);
    return has_process() || (call_ && !call_->reply) ? deadline_ : now;
}

}  // namespace vpn::platform
