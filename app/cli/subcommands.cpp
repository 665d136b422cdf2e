#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "app/bench/bench.hpp"
#include "app/cli/actions.hpp"
#include "app/doctor/doctor.hpp"
#include "app/exec/exec.hpp"
#include "app/ops/commands.hpp"
#include "app/site/commands.hpp"
#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn::app {
namespace {

/// CLI11 alone would read 010 as 8.
std::string as_decimal(const std::string& text) {
    const auto number = parse_number<long>(text);
    if (!number) throw CLI::ValidationError{fmt::format("'{}' is not a whole number", printable(text))};
    return std::to_string(*number);
}

/// CLI11 would say only that one is required.
void require_known_verb(const CLI::App& noun, const std::vector<std::string>& arguments) {
    std::vector<std::string> verbs;
    for (const CLI::App* verb : noun.get_subcommands({})) verbs.push_back(verb->get_name());
    const std::string given = arguments.size() > 1 ? arguments[1] : "";
    if (verbs.empty() || given == "-h" || given == "--help" || std::ranges::count(verbs, given) > 0) return;
    throw ConfigError{"vpn " + arguments.front(),
                      given.empty() ? "a command must follow" : fmt::format("'{}' is no command", printable(given)),
                      "use one of " + join(verbs, ", ")};
}

/// The subcommands' grammar, and the values that parsing it fills in. Each command runs as its callback.
class Subcommands {
public:
    Subcommands() {
        app_.require_subcommand(1);
        add_tunnel_control();
        add_init();
        add_site_commands();
        add_bench();
    }

    int run(const std::vector<std::string>& arguments) {
        require_known_verb(*app_.get_subcommand(arguments.front()), arguments);
        try {
            app_.parse(std::vector<std::string>{arguments.rbegin(), arguments.rend()});
        } catch (const CLI::CallForHelp&) {
            print(app_.help());
        } catch (const CLI::ParseError& error) {
            throw ConfigError{"vpn " + arguments.front(), error.what(), "see vpn " + arguments.front() + " --help"};
        }
        return exit_status_;
    }

private:
    void add_tunnel_control() {
        const std::string which = "The tunnel's name; needed only if several run";

        CLI::App* status = app_.add_subcommand("status", "List the running tunnels, and a server's clients");
        status->add_option("TUNNEL", tunnel_, "Show only this one");
        status->add_flag("--json", json_, "Print JSON");
        status->callback([this] { run_status(tunnel_, json_); });

        CLI::App* doctor = app_.add_subcommand("doctor", "Find out why a tunnel is slow or does not connect");
        doctor->add_option("NAME", tunnel_, "A running tunnel, or a profile's file; needed unless just one runs");
        doctor->add_flag("--json", json_, "Print JSON");
        doctor->callback([this] { exit_status_ = run_doctor(tunnel_, json_); });

        CLI::App* down = app_.add_subcommand("down", "Stop a tunnel, or lift a kill switch that a crash left");
        down->add_option("TUNNEL", tunnel_, which);
        down->callback([this] { run_down(tunnel_); });

        CLI::App* reload = app_.add_subcommand("reload", "Apply a server's changed configuration, dropping nobody");
        reload->add_option("TUNNEL", tunnel_, which);
        reload->callback([this] { run_reload(tunnel_); });

        CLI::App* kick = app_.add_subcommand("kick", "Disconnect a client");
        kick->add_option("CLIENT", client_, "The client, as vpn status names it")->required();
        kick->add_option("--tunnel", tunnel_, which);
        kick->callback([this] { run_kick(client_, tunnel_); });
    }

    void add_bench() {
        CLI::App* bench = app_.add_subcommand("bench", "Measure what this machine can do, and what each layer costs");
        bench->add_option("--runs", bench_.runs, "Runs of each row")->transform(as_decimal)->capture_default_str();
        bench->add_option("--seconds", bench_.seconds, "The length of one transfer")->capture_default_str();
        bench->add_option("--only", bench_.only, "Just the rows of this group, or whose name contains this");
        bench->add_flag("--sizes", bench_.sizes, "Add a sweep of message sizes");
        bench->add_flag("--load", bench_.load, "Add a row with every CPU kept busy");
        bench->add_flag("--compression", bench_.compression, "Add compression off and on over a slow link");
        bench->add_flag("--nat", bench_.nat, "Add the cost of --nat");
        bench->add_flag("--json", bench_.json, "Print JSON");
        bench->add_option("--svg", bench_.svg, "Also draw a chart in this file");
        bench->callback([this] { exit_status_ = static_cast<int>(run_bench(bench_)); });
    }

    void add_init() {
        CLI::App* init = app_.add_subcommand("init", "Make a site: a CA, the server's keys and its configuration");
        init->add_option("DIR", init_.dir, "A new or empty folder")->required();
        init->add_option("--host", init_.host, "The name or address that clients will dial")->required();
        init->add_option("--port", init_.port, "The server's port")->transform(as_decimal)->capture_default_str();
        init->add_option("--proto", init_.proto, "udp or tcp")->capture_default_str();
        init->add_option("--tcp-port", init_.tcp_port, "Serve TCP too, for clients whose UDP is blocked; usually 443")
            ->transform(as_decimal);
        const auto add_repeatable = [&](const char* flag, std::vector<std::string>& values, const char* help) {
            init->add_option(flag, values, help)->allow_extra_args(false);
        };
        add_repeatable("--network", init_.networks, "The tunnel's addresses, 10.8.0.0/24; again for IPv6");
        add_repeatable("--route", init_.routes, "A network that clients reach through the server");
        add_repeatable("--dns", init_.dns, "A DNS server for clients");
        init->add_flag("--nat", init_.nat, "Forward and masquerade clients' traffic");
        init->add_flag("--full-tunnel", init_.full_tunnel, "Clients send everything through the server");
        init->callback([this] { run_init(init_); });
    }

    void add_site_commands() {
        const auto add_verb = [this](CLI::App* noun, const char* verb, const char* help, std::function<void()> action) {
            CLI::App* command = noun->add_subcommand(verb, help)->callback(std::move(action));
            command->add_option("--dir", site_, "The site's folder")->capture_default_str();
            return command;
        };
        const auto add_days = [](CLI::App* command, int& days) {
            command->add_option("--days", days, "How long the certificate lasts")
                ->transform(as_decimal)
                ->capture_default_str();
        };
        CLI::App* client = app_.add_subcommand("client", "Manage a site's clients")->require_subcommand(1);
        const auto add_client_verb = [&](const char* verb, const char* help, std::function<void()> action) {
            CLI::App* command = add_verb(client, verb, help, std::move(action));
            command->add_option("NAME", client_, "The client's name")->required();
            return command;
        };
        CLI::App* add = add_client_verb("add", "Print a new client's profile",
                                        [this] { run_client_add(site_, client_, client_days_, client_options_); });
        add_days(add, client_days_);
        add_client_options(add);
        add_client_options(add_client_verb("set", "Change a client's group, subnets or one-time codes",
                                           [this] { run_client_set(site_, client_, client_options_); }));
        add_days(add_client_verb("renew", "Print a profile with new keys",
                                 [this] { run_client_renew(site_, client_, client_days_); }),
                 client_days_);
        add_client_verb("show", "Print a profile again", [this] { run_client_show(site_, client_); });
        add_client_verb("revoke", "Shut a client out, at once", [this] {
            run_client_revoke(site_, client_, only_earlier_);
        })->add_flag("--earlier", only_earlier_, "Only the profiles from before its last renewal");
        add_verb(client, "list", "List the clients", [this] {
            run_client_list(site_, json_);
        })->add_flag("--json", json_, "Print JSON");

        CLI::App* server = app_.add_subcommand("server", "Manage a site's server")->require_subcommand(1);
        add_days(add_verb(server, "renew", "Issue its certificate afresh",
                          [this] { run_server_renew(site_, server_days_); }),
                 server_days_);
        add_verb(server, "upgrade", "Bring the folder to the newest format", [this] {
            run_server_upgrade(site_, force_);
        })->add_flag("--force", force_, "Even though the server's port is in use");
    }

    void add_client_options(CLI::App* command) {
        ClientOptions& options = client_options_;
        // Bound directly, an empty name would count as none.
        CLI::Option* group = command->add_option_function<std::string>(
            "--group", [&options](const std::string& name) { options.group = name; },
            "Give it the directives of the site's file groups/GROUP");
        group->type_name("GROUP");
        command->add_flag("--no-group", options.no_group, "Take it out of its group")->excludes(group);
        CLI::Option* subnet =
            command
                ->add_option("--subnet", options.subnets, "A network behind it, as of a branch office; may be repeated")
                ->allow_extra_args(false);
        command->add_flag("--no-subnets", options.no_subnets, "Route no network to it")->excludes(subnet);
        CLI::Option* totp =
            command->add_flag("--totp", options.totp, "Demand one-time codes, and show their new secret");
        command->add_flag("--no-totp", options.no_totp, "Demand none")->excludes(totp);
    }

    CLI::App app_{"", "vpn"};
    int exit_status_ = 0;
    std::string tunnel_;
    std::string client_;
    bool json_ = false;
    InitOptions init_;
    std::string site_ = ".";
    ClientOptions client_options_;
    bool only_earlier_ = false;
    bool force_ = false;
    int client_days_ = default_client_days;
    int server_days_ = default_server_days;
    BenchOptions bench_;
};

/// CLI11 would split or reject some values of the tunnel's flags, so it is kept away from them.
int run_exec_subcommand(const std::vector<std::string>& arguments) {
    const auto divider = std::find(arguments.begin(), arguments.end(), "--");
    const std::vector<std::string> command{divider == arguments.end() ? divider : divider + 1, arguments.end()};
    if (std::find(arguments.begin(), divider, "--check") != divider) {
        throw ConfigError{"exec", "--check runs nothing", "use `vpn --check` with the tunnel's flags"};
    }
    if (std::find(arguments.begin(), divider, "--help") == divider)
        return run_exec({arguments.begin() + 1, divider}, command);
    print(
        "Run a command whose only way out is the tunnel, and exit with its status\n"
        "Usage: vpn exec [FILE] [tunnel flags] [--wait SECONDS] -- COMMAND...\n");
    return 0;
}

}  // namespace

const std::vector<std::string>& subcommand_names() {
    static const std::vector<std::string> names{"status", "down",   "reload", "kick", "init",
                                                "client", "server", "bench",  "exec", "doctor"};
    return names;
}

int run_subcommand(const std::vector<std::string>& arguments) {
    if (arguments.front() == "exec") return run_exec_subcommand(arguments);
    return Subcommands{}.run(arguments);
}

}  // namespace vpn::app
