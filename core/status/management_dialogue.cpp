#include "core/status/management.hpp"

#include <algorithm>
#include <limits>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/status/status_file.hpp"
#include "crypto/encoding.hpp"

namespace vpn {
namespace {

constexpr int management_version = 5;
constexpr int most_verbose = 15;
constexpr std::size_t longest_management_block = std::size_t{256} << 10;

template <typename Number>
Number management_number(std::string_view word) {
    if (const std::optional<Number> number = parse_number<Number>(word)) return *number;
    throw Error{"a number is expected", ""};
}

/// A web page can make a browser post commands to a management port on localhost.
bool is_http_request_line(std::string_view line) {
    return line.ends_with(" HTTP/1.1") || line.ends_with(" HTTP/1.0");
}

}  // namespace

std::span<const ManagementDialogue::Command> ManagementDialogue::commands() {
    using Self = ManagementDialogue;
    static constexpr std::array table{
        Command{"auth-retry", "[none|nointeract|interact]", 0, 1, &Self::auth_retry},
        Command{"bytecount", "SECONDS", 1, 1, &Self::bytecount},
        Command{"certificate", "", 0, 0, &Self::take_key_answer, true},
        Command{"client-auth", "ID KEY_ID", 2, 2, &Self::client_auth, true},
        Command{"client-auth-nt", "ID KEY_ID", 2, 2, &Self::client_auth},
        Command{"client-deny", "ID KEY_ID REASON [REASON_FOR_CLIENT]", 3, 4, &Self::client_deny},
        Command{"client-kill", "ID [HALT]", 1, 2, &Self::client_kill},
        Command{"client-pending-auth", "ID KEY_ID TEXT SECONDS", 4, 4, &Self::client_pending_auth},
        Command{"cr-response", "BASE64", 1, 1, &Self::cr_response},
        Command{"echo", "[on|off] [COUNT|all]", 1, 2, &Self::show_history},
        Command{"exit", "", 0, 0, &Self::quit},
        Command{"forget-passwords", "", 0, 0, &Self::forget_passwords},
        Command{"help", "", 0, 0, &Self::help},
        Command{"hold", "[on|off|release]", 0, 1, &Self::hold},
        Command{"kill", "NAME|ADDRESS:PORT", 1, 1, &Self::kill},
        Command{"load-stats", "", 0, 0, &Self::load_stats},
        Command{"log", "[on|off] [COUNT|all]", 1, 2, &Self::show_history},
        Command{"mute", "[COUNT]", 0, 1, &Self::tune_log},
        Command{"password", "REALM PASSWORD", 2, 2, &Self::take_login_part},
        Command{"pid", "", 0, 0, &Self::pid},
        Command{"pk-sig", "", 0, 0, &Self::take_key_answer, true},
        Command{"proxy", "NONE|HTTP|SOCKS [HOST PORT [nct]]", 1, 4, &Self::proxy},
        Command{"quit", "", 0, 0, &Self::quit},
        Command{"remote", "ACCEPT|MOD HOST PORT|SKIP [COUNT]", 1, 3, &Self::remote},
        Command{"remote-entry-count", "", 0, 0, &Self::remote_entry_count},
        Command{"remote-entry-get", "all|INDEX [END]", 1, 2, &Self::remote_entry_get},
        Command{"rsa-sig", "", 0, 0, &Self::take_key_answer, true},
        Command{"signal", "SIGHUP|SIGTERM|SIGUSR1|SIGUSR2", 1, 1, &Self::signal},
        Command{"state", "[on|off] [COUNT|all]", 0, 2, &Self::show_history},
        Command{"status", "[1|2|3]", 0, 1, &Self::status},
        Command{"username", "REALM NAME", 2, 2, &Self::take_login_part},
        Command{"verb", "[LEVEL]", 0, 1, &Self::tune_log},
        Command{"version", "[NUMBER]", 0, 1, &Self::version},
    };
    return table;
}

ManagementDialogue::ManagementDialogue(Management& management, Caller& caller)
    : management_{management}, process_{management.process_}, caller_{caller} {
    management_.dialogues_.push_back(this);
    if (management_.config_.password) {
        caller_.send("ENTER PASSWORD:");
    } else {
        welcome();
    }
}

ManagementDialogue::~ManagementDialogue() {
    std::erase(management_.dialogues_, this);
}

void ManagementDialogue::handle_line(std::string_view line) {
    if (!admitted_) return check_password(line);
    if (is_http_request_line(line)) return caller_.hang_up();
    std::vector<std::string> words;
    try {
        if (!block_.empty()) {
            add_to_block(line);
        } else if (words = split_words(line); !words.empty()) {
            dispatch(words);
        }
    } catch (const Error& error) {
        reply("ERROR: " + printable(error.what()));
    }
    for (std::string& word : words) crypto::wipe(word.data(), word.size());

    // The tunnel goes on from here, outside the `try`: its faults are not the command's.
    if (std::exchange(release_asked_, false) && management_.on_release_) std::exchange(management_.on_release_, {})();
    management_.deliver_answer_if_complete();
}

void ManagementDialogue::handle_hang_up() {
    // Whoever lacks the password must not be able to disturb the tunnel, unless there can be no other caller.
    if (admitted_ || management_.config_.connects) management_.front_end_left();
}

void ManagementDialogue::check_password(std::string_view line) {
    if (crypto::equal_secrets(bytes_of(line), bytes_of(management_.config_.password.value()))) {
        reply("SUCCESS: password is correct");
        return welcome();
    }
    log::limited(log::Level::warning, "a management client gave a wrong password");
    reply("ERROR: bad password");
    caller_.hang_up();
}

void ManagementDialogue::welcome() {
    admitted_ = true;
    caller_.allow_to_stay();
    reply(
        fmt::format(">INFO:OpenVPN Management Interface Version {} -- type 'help' for more info", management_version));
    for (const std::string& notice : management_.open_requests()) reply(notice);
    put_key_question();
}

void ManagementDialogue::dispatch(const std::vector<std::string>& words) {
    const std::span<const Command> table = commands();
    const auto command = std::ranges::find(table, words.front(), &Command::name);
    if (command == table.end()) throw Error{"unknown command, enter 'help' for more options", ""};
    const Arguments arguments = Arguments{words}.subspan(1);
    if (arguments.size() < command->fewest_arguments || arguments.size() > command->most_arguments) {
        throw Error{fmt::format("usage: {} {}", command->name, command->usage), ""};
    }
    command_ = &*command;
    if (!command_->takes_block) return (this->*command_->run)(arguments);
    block_.assign(arguments.begin(), arguments.end());
    block_.emplace_back();
}

void ManagementDialogue::add_to_block(std::string_view line) {
    std::string& lines = block_.back();
    if (line != "END") {
        // The rest of an overlong block is still no command.
        if (lines.size() <= longest_management_block) lines.append(line).push_back('\n');
        return;
    }
    const std::vector<std::string> arguments = std::exchange(block_, {});
    if (arguments.back().size() > longest_management_block) throw Error{"the lines before END exceed 256 KiB", ""};
    (this->*command_->run)(arguments);
}

void ManagementDialogue::reply(std::string_view lines) {
    std::string text;
    for (const std::string_view line : split(lines, '\n')) text.append(line).append("\r\n");
    if (!text.empty()) caller_.send(std::move(text));
}

void ManagementDialogue::notify(std::string_view notice) {
    if (admitted_) reply(notice);
}

void ManagementDialogue::tick() {
    if (admitted_ && !version_) version_ = 1;
    put_key_question();
    if (bytecount_period_ == 0 || ++ticks_ < bytecount_period_) return;
    ticks_ = 0;
    const TunnelReport report = process_.report(true);
    std::string notices;
    if (report.kind != TunnelKind::server) {
        notices = fmt::format(">BYTECOUNT:{},{}", report.traffic.bytes_in, report.traffic.bytes_out);
    }
    for (const ClientReport& client : report.clients) {
        notices +=
            fmt::format(">BYTECOUNT_CLI:{},{},{}\n", client.id, client.traffic.bytes_in, client.traffic.bytes_out);
    }
    notify(notices);
}

void ManagementDialogue::bytecount(Arguments arguments) {
    bytecount_period_ = management_number<unsigned>(arguments[0]);
    ticks_ = 0;
    reply("SUCCESS: bytecount interval changed");
}

void ManagementDialogue::client_kill(Arguments arguments) {
    const auto id = management_number<std::uint64_t>(arguments[0]);
    if (!process_.kick(id, arguments.size() > 1 && arguments[1].starts_with("HALT"))) {
        throw Error{"client-kill command failed", ""};
    }
    reply("SUCCESS: client-kill command succeeded");
}

void ManagementDialogue::kill(Arguments arguments) {
    const std::size_t count = kick_clients(process_, arguments[0]);
    const std::string target = printable(arguments[0]);
    if (Endpoint::parse(target)) {
        if (count == 0) throw Error{fmt::format("client at address {} not found", target), ""};
        reply(fmt::format("SUCCESS: {} client(s) at address {} killed", count, target));
    } else {
        if (count == 0) throw Error{fmt::format("common name '{}' not found", target), ""};
        reply(fmt::format("SUCCESS: common name '{}' found, {} client(s) killed", target, count));
    }
}

void ManagementDialogue::help(Arguments /*arguments*/) {
    std::string text = fmt::format("Management Interface for {}\nCommands:\n", status_title());
    for (const Command& command : commands()) {
        text.append(trim(fmt::format("{} {}", command.name, command.usage))).append("\n");
    }
    reply(text + "END");
}

void ManagementDialogue::hold(Arguments arguments) {
    if (arguments.empty()) return reply(fmt::format("SUCCESS: hold={:d}", management_.hold_));
    if (arguments[0] == "release") {
        release_asked_ = true;
        return reply("SUCCESS: hold release succeeded");
    }
    if (arguments[0] != "on" && arguments[0] != "off") throw Error{"bad hold command parameter", ""};
    management_.hold_ = arguments[0] == "on";
    reply("SUCCESS: hold flag set to " + to_upper(arguments[0]));
}

void ManagementDialogue::load_stats(Arguments /*arguments*/) {
    const TunnelReport report = process_.report(false);
    reply(fmt::format("SUCCESS: nclients={},bytesin={},bytesout={}", report.client_count, report.traffic.bytes_in,
                      report.traffic.bytes_out));
}

void ManagementDialogue::show_history(Arguments arguments) {
    const std::string_view kind = command_->name;
    const Management::History& history = management_.histories_.at(kind);
    const std::array latest{std::string{"1"}};
    for (const std::string& argument : arguments.empty() ? Arguments{latest} : arguments) {
        if (argument == "on" || argument == "off") {
            followed_.erase(kind);
            if (argument == "on") followed_.insert(kind);
            reply(fmt::format("SUCCESS: real-time {} notification set to {}", kind, to_upper(argument)));
            continue;
        }
        const std::size_t size = history.lines.size();
        const std::size_t count = argument == "all" ? size : std::min(size, management_number<std::size_t>(argument));
        std::string text;
        for (std::size_t index = size - count; index < size; ++index) text += history.lines[index] + '\n';
        reply(text + "END");
    }
}

void ManagementDialogue::take_login_part(Arguments arguments) {
    const std::string_view part = command_->name;
    std::optional<Management::Question>& question = management_.question_;
    if (!question) throw Error{fmt::format("no {} is currently needed at this time", part), ""};
    const std::string needed = Management::name_of(question->request);
    if (arguments[0] != needed) throw Error{fmt::format("the {} that is needed is of type '{}'", part, needed), ""};
    if (part == "username") question->username = arguments[1];
    if (part == "password") question->password.emplace(arguments[1].data(), arguments[1].size());
    reply(fmt::format("SUCCESS: '{}' {} entered, but not yet verified", needed, part));
}

void ManagementDialogue::cr_response(Arguments arguments) {
    std::optional<Management::Question>& question = management_.question_;
    if (!question || question->request.realm != PasswordRequest::Realm::challenge) {
        throw Error{"no challenge is waiting for a response", ""};
    }
    const std::optional<Buffer> response = crypto::from_base64(arguments[0]);
    if (!response) throw Error{"the response must be in base64", ""};
    question->password.emplace(text_of(*response));
    reply("SUCCESS: cr-response command succeeded");
}

void ManagementDialogue::tune_log(Arguments arguments) {
    const std::string_view name = command_->name;
    Tuning tuning = process_.tuning();
    int& level = name == "verb" ? tuning.verbosity : tuning.mute;
    const int most = name == "verb" ? most_verbose : std::numeric_limits<int>::max();
    if (arguments.empty()) return reply(fmt::format("SUCCESS: {}={}", name, level));
    level = parse_number<int>(arguments[0]).value_or(-1);
    if (level < 0 || level > most) {
        throw Error{fmt::format("{} level is out of range", name), fmt::format("give a number from 0 to {}", most)};
    }
    process_.tune(tuning);
    reply(fmt::format("SUCCESS: {} level changed", name));
}

void ManagementDialogue::auth_retry(Arguments arguments) {
    using Retry = CredentialsConfig::Retry;
    constexpr std::array<std::pair<std::string_view, Retry>, 3> ways{
        {{"none", Retry::none}, {"nointeract", Retry::no_interaction}, {"interact", Retry::interact}}};
    Tuning tuning = process_.tuning();
    for (const auto& [name, way] : ways) {
        if (arguments.empty() && way == tuning.retry) return reply(fmt::format("SUCCESS: auth-retry={}", name));
        if (arguments.empty() || arguments[0] != name) continue;
        tuning.retry = way;
        process_.tune(tuning);
        return reply("SUCCESS: auth-retry parameter changed");
    }
    throw Error{"bad auth-retry parameter", "give none, nointeract or interact"};
}

void ManagementDialogue::forget_passwords(Arguments /*arguments*/) {
    process_.forget_passwords();
    reply("SUCCESS: Passwords were forgotten");
}

void ManagementDialogue::pid(Arguments /*arguments*/) {
    reply(fmt::format("SUCCESS: pid={}", process_.report(false).pid));
}

void ManagementDialogue::quit(Arguments /*arguments*/) {
    caller_.hang_up();
}

void ManagementDialogue::signal(Arguments arguments) {
    constexpr std::array<std::pair<std::string_view, Signal>, 5> signals{{{"SIGHUP", Signal::hup},
                                                                          {"SIGINT", Signal::interrupt},
                                                                          {"SIGTERM", Signal::term},
                                                                          {"SIGUSR1", Signal::usr1},
                                                                          {"SIGUSR2", Signal::usr2}}};
    for (const auto& [name, signal] : signals) {
        if (!equal_ignoring_case(name, arguments[0])) continue;
        reply(fmt::format("SUCCESS: signal {} thrown", name));
        return process_.signal(signal);
    }
    throw Error{fmt::format("signal '{}' is not a known signal type", arguments[0]), ""};
}

void ManagementDialogue::status(Arguments arguments) {
    const int format = arguments.empty() ? management_.status_format_ : management_number<int>(arguments[0]);
    if (format < 1 || format > 3) throw Error{"the status formats are 1, 2 and 3", ""};
    reply(format_status_file(process_, format));
}

void ManagementDialogue::version(Arguments arguments) {
    if (arguments.empty())
        return reply(
            fmt::format("OpenVPN Version: {}\nManagement Version: {}\nEND", status_title(), management_version));
    // With a number the front end tells us its own version, and expects no reply.
    version_ = parse_number<unsigned>(arguments[0]).value_or(1);
    put_key_question();
}

}  // namespace vpn
