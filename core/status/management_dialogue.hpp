#pragma once

#include <set>
#include <span>

#include "core/status/management.hpp"

namespace vpn {

/// One front end's connection to the management interface.
class ManagementDialogue final : public Dialogue {
public:
    ManagementDialogue(Management& management, Caller& caller);
    ManagementDialogue(const ManagementDialogue&) = delete;
    ManagementDialogue& operator=(const ManagementDialogue&) = delete;
    ~ManagementDialogue() override;

    void handle_line(std::string_view line) override;

private:
    friend class Management;

    using Arguments = std::span<const std::string>;
    struct Command;
    static std::span<const Command> commands();

    /// None of these reaches a caller that has yet to give the password.
    void notify(std::string_view notice);
    void recorded(const Management::History& history, std::string_view line);
    void tick();

    void check_password(std::string_view line);
    void welcome();
    void dispatch(const std::vector<std::string>& words);
    void reply(std::string_view lines);
    void show_history(const Management::History& history, std::string_view what, Arguments arguments);
    Management::Question& question_for(std::string_view realm, std::string_view part);

    // The commands. Each throws an Error to refuse.
    void bytecount(Arguments arguments);
    void client_kill(Arguments arguments);
    void cr_response(Arguments arguments);
    void help(Arguments arguments);
    void hold(Arguments arguments);
    void kill(Arguments arguments);
    void load_stats(Arguments arguments);
    void log(Arguments arguments);
    void password(Arguments arguments);
    void pid(Arguments arguments);
    void quit(Arguments arguments);
    void signal(Arguments arguments);
    void state(Arguments arguments);
    void status(Arguments arguments);
    void username(Arguments arguments);
    void version(Arguments arguments);

    Management& management_;
    ControlledProcess& process_;
    Caller& caller_;
    bool admitted_ = false;
    bool release_asked_ = false;
    std::set<const Management::History*> followed_;
    unsigned bytecount_period_ = 0;
    unsigned ticks_ = 0;
};

}  // namespace vpn
