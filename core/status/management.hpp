#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/base/log.hpp"
#include "core/base/signature.hpp"
#include "core/config/model/process.hpp"
#include "core/status/dialogue.hpp"

namespace vpn {

class ManagementDialogue;

/// OpenVPN's management interface: what outlasts a connection, and what every connected front end is told.
/// A question stays open until any front end answers it, and is put again to each that arrives.
/// Each connection is a ManagementDialogue, and must end before this does.
class Management {
public:
    Management(ControlledProcess& process, const ManagementConfig& config, int status_format);

    /// Records the state that the process now reports.
    void state_changed();
    void logged(log::Level level, std::string_view text);
    void show_info(std::string_view message);
    void echoed(std::string_view text);
    /// Call once a second while has_callers(), for `bytecount`.
    void tick();
    [[nodiscard]] bool has_callers() const { return !dialogues_.empty(); }
    /// Whether one of them could answer a question, having given any password.
    [[nodiscard]] bool is_attended() const;

    /// Whether a start must wait for `hold release`.
    [[nodiscard]] bool holds() const { return hold_; }
    /// Calls `proceed` at once unless holds().
    void hold(std::function<void()> proceed);

    void ask_password(PasswordRequest request, PasswordHandler handler);
    void password_rejected(PasswordRequest::Realm realm, std::string_view challenge, const std::string& card = {});
    void cancel_question() { question_.reset(); }
    /// Takes the place of any earlier one, and without a question withdraws it. The answer goes to the process.
    void ask_where_to_dial(std::optional<DialQuestion> question);

    using VerdictHandler = std::function<void(const ScriptResult&)>;
    /// A login waits, also for a front end that has yet to come, until it has its verdict or the client departs.
    void tell_of_client(const ClientNotice& notice, VerdictHandler handler);

    /// Asks for a signature, or else for the certificate, in place of any earlier such question.
    void ask_key_holder(const ExternalKeyConfig& key, std::optional<SignatureRequest> signature,
                        std::function<void(KeyReply)> handler);

private:
    friend class ManagementDialogue;

    /// The last lines of a kind, for `state all`, `log all` and `echo all`.
    struct History {
        std::size_t capacity;
        std::deque<std::string> lines;
    };
    struct Question {
        PasswordRequest request;
        PasswordHandler handler;
        std::optional<std::string> username;
        std::optional<crypto::SecretText> password;
    };

    struct OpenLogin {
        std::uint32_t handshake;
        std::string notice;
        VerdictHandler handler;
    };
    struct KeyQuestion {
        ExternalKeyConfig key;
        std::optional<SignatureRequest> signature;
        std::function<void(KeyReply)> handler;
    };

    static std::string name_of(const PasswordRequest& request);

    void record(std::string_view kind, std::string line);
    void announce(const std::string& notice);
    /// What a front end that has just arrived must know: the hold, the open question and the open logins.
    [[nodiscard]] std::vector<std::string> open_requests() const;
    [[nodiscard]] std::string question_notice() const;
    [[nodiscard]] static std::string notice_of(const DialQuestion& question);
    void front_end_left();
    void deliver_answer_if_complete();

    ControlledProcess& process_;
    ManagementConfig config_;
    int status_format_;
    std::vector<ManagementDialogue*> dialogues_;
    std::map<std::string_view, History> histories_{{"state", {100}}, {"log", {250}}, {"echo", {100}}};
    bool hold_;
    std::function<void()> on_release_;
    std::optional<Question> question_;
    std::map<std::uint64_t, OpenLogin> logins_;  ///< by client
    std::optional<DialQuestion> dial_question_;
    std::optional<KeyQuestion> key_question_;
    std::deque<std::function<bool(Bytes)>> signature_checks_;  ///< of the last requests, newest first
};

/// One front end's connection to the management interface.
class ManagementDialogue final : public Dialogue {
public:
    ManagementDialogue(Management& management, Caller& caller);
    ManagementDialogue(const ManagementDialogue&) = delete;
    ManagementDialogue& operator=(const ManagementDialogue&) = delete;
    ~ManagementDialogue() override;

    void handle_line(std::string_view line) override;
    void handle_hang_up() override;

private:
    friend class Management;

    using Arguments = std::span<const std::string>;
    struct Command {
        std::string_view name;
        std::string_view usage;
        std::size_t fewest_arguments;
        std::size_t most_arguments;
        void (ManagementDialogue::*run)(Arguments);
        bool takes_block = false;  ///< the lines that follow, up to "END", are one more argument
    };
    static std::span<const Command> commands();

    /// Neither reaches a caller that has yet to give the password.
    void notify(std::string_view notice);
    void tick();

    void check_password(std::string_view line);
    void welcome();
    void dispatch(const std::vector<std::string>& words);
    void add_to_block(std::string_view line);
    void reply(std::string_view lines);

    // The commands. Each throws an Error to refuse, and those that serve several go by `command_`.
    void auth_retry(Arguments arguments);
    void bytecount(Arguments arguments);
    void client_kill(Arguments arguments);
    void cr_response(Arguments arguments);
    void forget_passwords(Arguments arguments);
    void help(Arguments arguments);
    void hold(Arguments arguments);
    void kill(Arguments arguments);
    void load_stats(Arguments arguments);
    void pid(Arguments arguments);
    void quit(Arguments arguments);
    void show_history(Arguments arguments);
    void signal(Arguments arguments);
    void status(Arguments arguments);
    void take_login_part(Arguments arguments);
    void tune_log(Arguments arguments);
    void version(Arguments arguments);

    // An external key: management_signing.cpp.
    void take_key_answer(Arguments arguments);
    void put_key_question();

    // Where to dial: management_dialling.cpp.
    void proxy(Arguments arguments);
    void remote(Arguments arguments);
    void remote_entry_count(Arguments arguments);
    void remote_entry_get(Arguments arguments);
    [[nodiscard]] ConnectionConfig remote_in_question(DialQuestion::About about) const;
    void answer_dial(const DialAnswer& answer);

    // Verdicts on logins: management_clients.cpp.
    void client_auth(Arguments arguments);
    void client_deny(Arguments arguments);
    void client_pending_auth(Arguments arguments);
    void judge_login(std::string_view command, Arguments ids, const ScriptResult& result);

    Management& management_;
    ControlledProcess& process_;
    Caller& caller_;
    bool admitted_ = false;
    bool release_asked_ = false;
    std::optional<unsigned> version_;  ///< the front end's, once it has said so or had time to
    bool has_key_question_ = false;
    const Command* command_ = nullptr;     ///< the latest
    std::vector<std::string> block_;       ///< its arguments, while the last of them gathers lines
    std::set<std::string_view> followed_;  ///< of the histories
    unsigned bytecount_period_ = 0;
    unsigned ticks_ = 0;
};

}  // namespace vpn
