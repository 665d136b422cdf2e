#include "app/cli/command_line.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "app/cli/actions.hpp"
#include "app/ops/logging.hpp"
#include "app/tunnel/run_tunnel.hpp"
#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/config/syntax/directive.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

using Arguments = std::vector<std::string>;

bool has_flag(const Arguments& arguments, std::string_view flag) {
    return std::find(arguments.begin(), arguments.end(), flag) != arguments.end();
}

/// The word after the flag is left where it is, so `vpn --check work.ovpn` comes to `vpn work.ovpn`.
Arguments without_flag(Arguments arguments, std::string_view flag) {
    const auto at = std::find(arguments.begin(), arguments.end(), flag);
    const bool names_file = at + 1 != arguments.end() && !at[1].starts_with('-');
    if (names_file) *at = "--config";
    std::erase(arguments, flag);
    return arguments;
}

std::string help_topic(const Arguments& arguments) {
    if (arguments.size() != 2) return "";
    const std::string& other =
        arguments[arguments[0] == "--help" || arguments[0] == "-h" || arguments[0] == "help" ? 1 : 0];
    return other.substr(other.starts_with("--") ? 2 : 0);
}

constexpr std::string_view start_command = "FILE.ovpn";

/// What people type who are used to other programs, and what they are looking for.
constexpr std::pair<std::string_view, std::string_view> guessed_commands[] = {
    {"up start connect run login", start_command},
    {"stop disconnect logout", "down"},
    {"list ls ps show info peers", "status"},
    {"restart", "reload"},
    {"add adduser", "client add"},
    {"revoke remove", "client revoke"},
    {"setup install", "init"},
    {"debug diagnose netcheck ping", "doctor"},
    {"check test", "--check"},
    {"genkey keygen", "--genkey secret FILE"},
    {"version", "--version"},
};

std::optional<std::string> command_meant_by(const std::string& word) {
    for (const auto& [guesses, command] : guessed_commands) {
        if (std::ranges::count(split(guesses, ' '), to_lower(word)) > 0) return std::string{command};
    }
    return nearest_word(word, subcommand_names());
}

/// A first bare word is a configuration file, unless there is no such file and it was meant as a command.
void refuse_misspelt_command(const Arguments& arguments) {
    const std::string& word = arguments.front();
    if (word.starts_with('-') || platform::file_exists(word)) return;
    std::optional<std::string> meant = command_meant_by(word);
    const bool file_follows = arguments.size() > 1 && platform::file_exists(arguments[1]);
    if (file_follows && meant.value_or(std::string{start_command}) == start_command) meant = arguments[1];
    if (meant) throw ConfigError{word, "there is no such command or file", fmt::format("did you mean vpn {}?", *meant)};
}

/// If we were started with one of them closed, a socket would take its place and be read or written as that.
void fill_standard_descriptors() {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);  // so that writing still fails
    }
}

int dispatch(const Arguments& arguments) {
    if (arguments.empty()) throw Error{"nothing to do", "see vpn --help", ExitCode::bad_config};
    if (has_flag(subcommand_names(), arguments.front())) return run_subcommand(arguments);

    if (has_flag(arguments, "--help") || arguments.front() == "-h" || arguments.front() == "help") {
        const std::string topic = help_topic(arguments);
        if (arguments.front() == "help" && has_flag(subcommand_names(), topic))
            return run_subcommand({topic, "--help"});
        print_help(topic);
    } else if (has_flag(arguments, "--version")) {
        print_version();
    } else if (has_flag(arguments, "--show-ciphers")) {
        print_ciphers();
    } else if (has_flag(arguments, "--show-digests")) {
        print_digests();
    } else if (const auto flag = std::ranges::find(arguments, "--show-pkcs11-ids"); flag != arguments.end()) {
        print_card_ids({flag + 1, std::find_if(flag + 1, arguments.end(),
                                               [](const std::string& word) { return word.starts_with("--"); })});
    } else if (has_flag(arguments, "--genkey")) {
        generate_key(arguments);
    } else if (has_flag(arguments, "--mktun")) {
        make_device(without_flag(arguments, "--mktun"));
    } else if (has_flag(arguments, "--rmtun")) {
        remove_device(without_flag(arguments, "--rmtun"));
    } else if (has_flag(arguments, "--test-crypto")) {
        test_crypto(without_flag(arguments, "--test-crypto"));
    } else if (has_flag(arguments, "--check")) {
        run_check(without_flag(arguments, "--check"));
    } else {
        refuse_misspelt_command(arguments);
        return run_tunnel(arguments);
    }
    return static_cast<int>(ExitCode::success);
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments) {
    fill_standard_descriptors();
    log_to_stderr();
    try {
        return dispatch(arguments);
    } catch (const Error& error) {
        log::error("{}", error.what());
        return static_cast<int>(error.code());
    } catch (const std::exception& error) {
        log::error("unexpected failure: {}", error.what());
        return static_cast<int>(ExitCode::failure);
    }
}

}  // namespace vpn::app
