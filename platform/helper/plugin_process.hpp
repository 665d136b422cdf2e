#pragma once

#include <poll.h>

#include <memory>

#include "platform/helper/protocol.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {

struct PluginCall {
    std::optional<Hook> hook;  ///< nothing only asks which hooks it takes
    bool is_repeat = false;    ///< asks for the answer that it has deferred
    std::vector<std::string> words;
    std::vector<std::string> environment;
    std::string certificate;
    std::optional<std::uint64_t> client;
    std::optional<Account> account;  ///< to take on first, for good
};

struct PluginReply {
    enum class Answer : std::uint8_t { yes, no, later, ask_again, fault };

    Answer answer = Answer::fault;
    std::string text;  ///< directives for the client, or what the fault is
    HookSet hooks = 0;
};

/// The life of a plugin's process: opens the module that the command names, and answers each PluginCall with a
/// PluginReply until the pipe closes. A line on stderr that begins with "<N>" is logged at log::Level N.
using PluginMain = std::function<void(const Command& module, Pipe& calls)>;

/// The helper's end of one plugin, which takes one call at a time. A process that dies, or overruns a call, is killed
/// with its children, and the next call starts another. Nothing here waits for the plugin, but for the destructor.
class PluginProcess {
public:
    struct Call {
        std::optional<PluginReply> reply;
        bool is_overrun = false;
        /// Expires with the process, and so with any answer that it has deferred.
        std::weak_ptr<const void> life;
    };

    /// The module's account is for when the plugin must give up root.
    PluginProcess(Command module, PluginMain main) : module_{std::move(module)}, main_{std::move(main)} {}
    PluginProcess(const PluginProcess&) = delete;
    PluginProcess& operator=(const PluginProcess&) = delete;
    /// Gives the plugin a moment to close.
    ~PluginProcess();

    /// Starts the process if need be. False if it cannot take a call yet.
    bool get_ready(Instant now);
    /// Only when it is ready. The reply is filled in by advance().
    std::shared_ptr<const Call> call(PluginCall call, Duration limit, Instant now);
    /// From the next call on, also after a restart.
    void give_up_root() { is_demoted_ = true; }

    void add_watches(std::vector<pollfd>& watched) const;
    /// Call it when a watch is ready, a child has exited, or the deadline has come.
    void advance(Instant now);
    [[nodiscard]] Instant deadline() const { return open_call_ ? deadline_ : never; }

private:
    struct Running {
        pid_t process;
        Pipe calls;
        Fd output;
        std::string partial_line;
    };

    void start();
    [[nodiscard]] bool has_exited() const;
    void log_output();
    /// Fails the open call. Without a reason, the exit status is given.
    void end(std::string reason = {});

    Command module_;
    PluginMain main_;
    std::shared_ptr<Running> running_;
    std::shared_ptr<Call> open_call_;
    Duration limit_{};
    Instant deadline_ = never;
    Instant next_start_{};
    bool is_demoted_ = false;
    bool reports_faults_ = false;  ///< once it has worked; until then they end the tunnel
};

namespace codec {

// clang-format off
constexpr PluginReply::Answer last_value(Tag, PluginReply::Answer) { return PluginReply::Answer::fault; }
inline auto members(Tag, PluginCall& v) {
    return std::tie(v.hook, v.is_repeat, v.words, v.environment, v.certificate, v.client, v.account);
}
// clang-format on

}  // namespace codec
}  // namespace vpn::platform
