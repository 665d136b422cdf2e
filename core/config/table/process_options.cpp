#include "core/base/format.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr std::size_t max_variables = 256;
constexpr std::size_t max_variable_size = 1024;
constexpr std::size_t max_plugins = 16;

template <Hook hook>
void read_hook(Use use) {
    use.config.scripts.commands[hook] = script_command(use.line);
}

void read_password_hook(Use use) {
    use.config.scripts.password_via_file = use.line.one_of(1, {"via-env", "via-file"}) == 1;
    read_hook<Hook::user_pass_verify>(use);
}

void read_plugin(Use use) {
    const Directive& line = use.line;
    std::vector<PluginConfig>& plugins = use.config.scripts.plugins;
    if (plugins.size() == max_plugins) throw line.error(fmt::format("the limit is {} plugins", max_plugins), "");
    if (line.text(0).empty()) throw line.error("the module's name is empty", "name a .so file");
    PluginConfig plugin{line.where(), line.args};
    // A lone argument is a whole list in quotes.
    if (plugin.words.size() == 2) {
        plugin.words = blaming(line.where(), [&] { return split_words(line.text(1)); });
        plugin.words.insert(plugin.words.begin(), line.text(0));
    }
    if (line.text(0).starts_with('.')) plugin.words.front() = use.draft.absolute(line.text(0));
    plugins.push_back(std::move(plugin));
}

void read_script_security(Use use) {
    use.draft.script_security = use.line.number(0, 0, 3);
    if (use.line.has(1) && use.line.one_of(1, {"execve", "system"}) == 1) {
        use.draft.note(use.line.name, "`system` is ignored: scripts run without a shell");
    }
}

void set_variable(Use use, const std::string& prefix) {
    const Directive& line = use.line;
    const std::string value = line.has(1) ? line.text(1) : "";
    if (line.text(0).empty() || !is_made_of(line.text(0), "_.-")) {
        throw line.bad_value(0, "is not a variable's name", "use letters, digits and underscores");
    }
    // A server's text may reach a shell script that runs as root.
    if (use.draft.place == Place::push && (!is_made_of(line.text(0), "_") || !is_made_of(value, " ._:/@=+-"))) {
        throw line.bad_value(0, "is not safe to hand to a script", "");
    }
    auto& environment = use.config.scripts.environment;
    if (environment.size() >= max_variables || line.text(0).size() + value.size() > max_variable_size) {
        throw line.error(fmt::format("the limit is {} variables of {} bytes each", max_variables, max_variable_size),
                         "");
    }
    environment[prefix + line.text(0)] = value;
}

void read_setenv(Use use) {
    const std::string& name = use.line.text(0);
    if (name == "FORWARD_COMPATIBLE") use.draft.forward_compatible = use.line.has(1) && use.line.text(1) == "1";
    if (name == "PUSH_PEER_INFO") use.config.tls.push_peer_info = true;
    if (name == "REMOTE_RANDOM_HOSTNAME") use.config.dial.random_hostname = true;
    if (name == "SERVER_POLL_TIMEOUT") use.draft.link.connect_timeout = use.line.seconds(1, 1);
    set_variable(use, "");
}

constexpr Option script_table[] = {
    {"script-security", "LEVEL [execve]", in_main | live,
     "2 lets scripts run; 3 also puts passwords in their environment.", read_script_security},
    {"script-timeout", "SECONDS", in_main | is_extension | live,
     "End a script that runs for longer (default 30, and `hand-window` for the check of a password).",
     [](Use use) { use.config.scripts.time_limit = use.line.seconds(0, 1); }},
    {"up", "COMMAND", in_main | live, "Run once the device has its addresses, before routes are added.",
     read_hook<Hook::up>},
    {"down", "COMMAND", in_main | live, "Run after the device has closed.", read_hook<Hook::down>},
    {"down-pre", "", in_main | live, "Run `down` before the device closes.",
     [](Use use) { use.config.scripts.down_before_close = true; }},
    {"up-restart", "", in_main | live, "Run `up` and `down` on reconnections too.",
     [](Use use) { use.config.scripts.run_on_restart = true; }},
    {"up-delay", "", in_main | live, "Open the device only once the peer has answered.",
     [](Use use) { use.config.scripts.delay_up = true; }},
    {"route-up", "COMMAND", in_main | live, "Run after routes are added.", read_hook<Hook::route_up>},
    {"route-pre-down", "COMMAND", in_main | live, "Run before routes are removed.", read_hook<Hook::route_pre_down>},
    {"ipchange", "COMMAND", in_main | live, "Run when the peer's address is first known or changes.",
     read_hook<Hook::ipchange>},
    {"tls-verify", "COMMAND", in_main | needs_certificates | live, "Run to judge each certificate of the peer's chain.",
     read_hook<Hook::tls_verify>},
    {"tls-export-cert", "FOLDER", in_main | needs_certificates,
     "Give `tls-verify` each certificate as the file `$peer_cert`, below this folder.",
     [](Use use) { use.config.scripts.certificate_directory = use.line.text(0); }},
    {"auth-user-pass-verify", "COMMAND via-env|via-file", in_main | needs_server | live,
     "Run to judge a client's password, given in the environment or in a file.", read_password_hook},
    {"client-crresponse", "COMMAND", in_main | needs_server | live,
     "Run to judge a client's answer to the question of a pending login.", read_hook<Hook::challenge_response>},
    {"tls-crypt-v2-verify", "COMMAND", in_main | needs_certificates | new_clients,
     "Run to judge the metadata of a client's tls-crypt-v2 key, before TLS begins.",
     read_hook<Hook::client_key_verify>},
    {"client-connect", "COMMAND", in_main | needs_server | new_clients,
     "Run when a client has logged in, to admit it and perhaps write settings for it.",
     read_hook<Hook::client_connect>},
    {"client-disconnect", "COMMAND", in_main | needs_server | live, "Run when a client leaves.",
     read_hook<Hook::client_disconnect>},
    {"learn-address", "COMMAND", in_main | needs_server | live, "Run to judge each address that a client comes to own.",
     read_hook<Hook::learn_address>},
    {"plugin", "MODULE [ARGUMENT...]", in_main, "Run an OpenVPN plugin, in a process of its own.", read_plugin},
    {"setenv", "NAME [VALUE]", in_main | live,
     "Set a variable for scripts. `setenv opt DIRECTIVE` skips that directive if it is unknown, and `setenv "
     "FORWARD_COMPATIBLE 1` skips all unknown ones.",
     read_setenv},
    {"setenv-safe", "NAME [VALUE]", pushable | live,
     "Set the variable `OPENVPN_NAME` for scripts. Unlike `setenv`, a server may push it.",
     [](Use use) { set_variable(use, "OPENVPN_"); }},
    {"tmp-dir", "FOLDER", in_main | live, "Where the files for scripts go (default `/tmp`).",
     [](Use use) { use.config.scripts.temporary_directory = use.line.text(0); }},
};

void read_daemon(Use use) {
    use.config.process.daemon = true;
    if (use.line.has(0)) use.config.log.syslog_name = use.line.text(0);
}

void read_wait(Use use) {
    use.config.process.daemon = true;
    use.config.process.wait = use.line.has(0) ? use.line.seconds(0, 1) : 60s;
}

void read_tunnel_name(Use use) {
    if (use.line.text(0).empty() || tunnel_name_for(use.line.text(0)) != use.line.text(0)) {
        throw use.line.bad_value(0, "is not a tunnel's name",
                                 "use up to 32 letters, digits, dots, hyphens and underscores");
    }
    use.config.process.name = use.line.text(0);
}

void read_no_offload(Use use) {
    Offloads& offloads = use.config.process.offloads;
    const std::array switches{&offloads.checksum, &offloads.tso, &offloads.uso, &offloads.gso, &offloads.gro};
    if (!use.line.has(0)) offloads = Offloads::none();
    for (std::size_t at = 0; use.line.has(at); ++at) {
        *switches.at(use.line.one_of(at, {"checksum", "tso", "uso", "gso", "gro"})) = false;
    }
    if (!offloads.checksum) offloads.tso = offloads.uso = false;
}

/// Nothing may be resolved while the configuration is read, so the one name allowed is localhost.
IpAddress listening_address(const Directive& line) {
    return line.text(0) == "localhost" ? IpAddress{Family::v4, {127, 0, 0, 1}} : line.address(0);
}

void read_metrics(Use use) {
    const std::string& text = use.line.text(0);
    const bool only_port = text.find(':') == std::string::npos || text.starts_with("localhost:");
    const auto endpoint = Endpoint::parse(only_port ? "127.0.0.1:" + text.substr(text.find(':') + 1) : text);
    if (!endpoint || endpoint->port == 0) {
        throw use.line.bad_value(0, "is not an address and port", "write it like 127.0.0.1:9176");
    }
    use.config.process.metrics = endpoint;
}

void read_log_file(Use use) {
    use.config.log.file = use.line.text(0);
    use.config.log.append = use.line.name == "log-append";
}

void read_syslog(Use use) {
    use.config.log.syslog = true;
    if (use.line.has(0)) use.config.log.syslog_name = use.line.text(0);
}

void read_status_file(Use use) {
    StatusFileConfig status{use.line.text(0)};
    if (use.line.has(1) && use.line.seconds(1) > 0s) status.interval = use.line.seconds(1);
    use.config.process.status_file = std::move(status);
}

constexpr Option process_table[] = {
    {"config", "FILE|stdin", in_main | in_client_file | live, "Read directives from this file."},
    {"ignore-unknown-option", "NAME...", per_link | live, "Skip any of these directives that is unknown.",
     [](Use use) { use.draft.ignorable.insert(use.line.args.begin(), use.line.args.end()); }},
    {"cd", "FOLDER", in_main, "Start relative paths from this folder.",
     [](Use use) { use.config.process.directory = use.draft.absolute(use.line.text(0)); }},
    {"site", "", in_main | is_extension,
     "In the rest of this file, a relative `FILE`, `FOLDER` or `COMMAND` that is a directive's first argument starts "
     "from this file's folder, whatever `cd` and `chroot` say. So does `config groups/NAME` in a per-client file."},
    {"name", "NAME", in_main | is_extension | per_process,
     "The tunnel's name for `vpn status` and `vpn down` (default: the file's).", read_tunnel_name},
    {"daemon", "[SYSLOG_NAME]", in_main | per_process, "Go into the background once set up.", read_daemon},
    {"wait", "[SECONDS]", in_main | is_extension | per_process,
     "Go into the background only once the tunnel carries traffic; fail after this time (default 60).", read_wait},
    {"writepid", "FILE", in_main | per_process, "Write the process id to this file.",
     [](Use use) { use.config.process.pid_file = use.line.text(0); }},
    {"user", "NAME", in_main | per_process, "Run as this user once set up.",
     [](Use use) { use.config.process.user = text_or_default(use); }},
    {"group", "NAME", in_main | per_process, "Run as this group once set up.",
     [](Use use) { use.config.process.group = text_or_default(use); }},
    {"chroot", "FOLDER", in_main | per_process,
     "Run inside this folder once set up. `client-config-dir` and `crl-verify` then start from it.",
     [](Use use) { use.config.process.chroot = filled_text(use.line); }},
    {"mlock", "", in_main | per_process, "Keep keys and traffic out of swap.",
     [](Use use) { use.config.process.lock_memory = true; }},
    {"threads", "COUNT", in_main | is_extension, "The number of workers that carry traffic; 0 (default) is automatic.",
     [](Use use) { use.config.process.threads = use.line.number(0, 0, 64); }},
    {"no-offload", "[checksum|tso|uso|gso|gro...]", in_main | is_extension,
     "Switch these kernel offloads off, or all of them.", read_no_offload},
    {"no-moderation", "", in_main | is_extension,
     "Wake for every packet and pass on every TCP acknowledgement: up to 1.25 ms less delay while traffic streams, for "
     "more CPU.",
     [](Use use) { use.config.process.moderation = false; }},
    {"verb", "LEVEL", in_main | live, "How much to log, from 0 to 11 (default 1). More counts as 11.",
     [](Use use) { use.config.log.verbosity = std::min(use.line.number(0), 11); }},
    {"mute", "COUNT", in_main | live, "Log no more than this many like lines in a row.",
     [](Use use) { use.config.log.mute = use.line.number(0); }},
    {"log", "FILE", in_main | per_process, "Log to this file, emptying it first.", read_log_file},
    {"log-append", "FILE", in_main | per_process, "Log to the end of this file.", read_log_file},
    {"syslog", "[NAME]", in_main | per_process, "Log to syslog, under this name (default `vpn`).", read_syslog},
    {"suppress-timestamps", "", in_main | live, "Leave the time out of log lines.",
     [](Use use) { use.config.log.timestamps = false; }},
    {"status", "FILE [SECONDS]", in_main, "Write OpenVPN's status file this often (default 60).", read_status_file},
    {"status-version", "1|2|3", in_main, "The format of the `status` file (default 1).",
     [](Use use) { use.config.process.status_version = use.line.number(0, 1, 3); }},
    {"metrics", "ADDRESS:PORT|PORT", in_main | is_extension | per_process,
     "Serve Prometheus metrics; on 127.0.0.1 unless an address is given.", read_metrics},
};

void read_management(Use use) {
    ManagementConfig& management = use.draft.management;
    const bool on_unix_socket = use.line.text(1) == "unix";
    management.socket_path = on_unix_socket ? use.line.text(0) : "";
    management.address.reset();
    if (!on_unix_socket) management.address = Endpoint{listening_address(use.line), use.line.port(1)};

    use.draft.management_password_file.reset();
    if (!use.line.has(2)) return;
    if (use.line.text(2) == "stdin") throw use.line.error("the password cannot be asked for", "put it in a file");
    assign_file(use.draft.management_password_file, use.line, 2);
}

void read_echo(Use use) {
    constexpr std::size_t most_lines = 256;
    constexpr std::size_t longest_line = 1024;
    if (use.draft.place == Place::client_file) return use.draft.note(use.line.name, "ignored: send it with `push`");
    std::string text = join(use.line.args, " ");
    if (use.config.echoes.size() == most_lines || text.size() > longest_line) {
        return use.draft.note(use.line.name,
                              fmt::format("ignored: the limit is {} lines of {} bytes", most_lines, longest_line));
    }
    use.config.echoes.push_back(std::move(text));
}

constexpr Option management_table[] = {
    {"management", "PATH|ADDRESS unix|PORT [PASSWORD_FILE]", in_main | per_process,
     "Offer OpenVPN's management interface on this Unix socket or TCP port.", read_management},
    {"management-hold", "", in_main | per_process,
     "Wait for `hold release` on the management interface before connecting.",
     [](Use use) { use.draft.management.hold = true; }},
    {"management-query-passwords", "", in_main | per_process, "Ask for passwords on the management interface.",
     [](Use use) { use.draft.management.query_passwords = true; }},
    {"management-client-auth", "", in_main | needs_server,
     "Let a front end on the management interface judge each client's login.",
     [](Use use) { use.config.scripts.management_judges = use.draft.management.judges_clients = true; }},
    {"management-query-remote", "", in_main | per_process,
     "Ask on the management interface before dialling each remote.",
     [](Use use) { use.draft.management.query_remote = true; }},
    {"management-query-proxy", "", in_main | per_process,
     "Ask on the management interface which proxy to use for each remote.",
     [](Use use) { use.draft.management.query_proxy = true; }},
    {"management-client", "", in_main | per_process,
     "Connect to a front end that listens at the address of `management`, and stop when it hangs up.",
     [](Use use) { use.draft.management.connects = true; }},
    {"management-signal", "", in_main | per_process,
     "Act as on SIGUSR1 when a front end leaves the management interface.",
     [](Use use) { use.draft.management.restart_on_leave = true; }},
    {"management-forget-disconnect", "", in_main | per_process,
     "Forget the password when a front end leaves the management interface.",
     [](Use use) { use.draft.management.forget_on_leave = true; }},
    {"echo", "[TEXT...]", per_link | in_push | in_client_file | live,
     "Hand this text to the management interface's front end. It is also logged if it starts with `msg`.", read_echo},
    {"management-client-user", "NAME", in_main | per_process,
     "Let only this user use the management interface's Unix socket.",
     [](Use use) { use.draft.management.client_user = filled_text(use.line); }},
    {"management-client-group", "NAME", in_main | per_process,
     "Let only this group use the management interface's Unix socket.",
     [](Use use) { use.draft.management.client_group = filled_text(use.line); }},
};

}  // namespace

const Subject script_options{"Scripts and plugins", script_table};
const Subject process_options{"Process and logging", process_table};
const Subject management_options{"Management interface", management_table};

}  // namespace vpn::options
