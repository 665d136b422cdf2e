#include "platform/helper/checks.hpp"

#include <map>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn::platform {
namespace {

constexpr int most_queues = 64;
constexpr std::size_t most_addresses = 16;
constexpr std::size_t most_routes = 32768;
constexpr std::size_t most_names = 256;
constexpr std::size_t most_servers = 4096;
constexpr std::size_t most_script_arguments = 8;
constexpr std::size_t most_script_bytes = std::size_t{6} << 20;
constexpr std::size_t most_parting_scripts = 64;

constexpr std::string_view script_variables =
    "auth_token bytes_received bytes_sent common_name config crresponse daemon daemon_log_redirect daemon_pid "
    "daemon_start_time "
    "dev dev_idx dev_type link_mtu local metadata_type n_clients net_gateway_ipv6 password proto redirect_gateway "
    "script_context "
    "session_id session_state signal time_ascii time_duration time_unix tun_mtu username verb";
/// Not all of dns_: OpenVPN's own script runs the file that dns_vars_file names.
constexpr std::string_view script_variable_prefixes =
    "IV_ OPENVPN_ UV_ X509_ dns_search_domain_ dns_server_ foreign_option_ ifconfig_ local_ proto_ remote_ route_ tls_ "
    "trusted_ untrusted_";

template <typename List, typename Item>
bool policy_lists(const List& list, const Item& item) {
    return std::find(list.begin(), list.end(), item) != list.end();
}

bool is_directly_inside(std::string_view path, std::string_view folder) {
    if (folder.empty() || !path.starts_with(folder)) return false;
    std::string_view name = path.substr(folder.size());
    if (name.starts_with('/')) {
        name.remove_prefix(1);
    } else if (!folder.ends_with('/')) {
        return false;
    }
    return !name.empty() && name != "." && name != ".." && name.find('/') == std::string_view::npos &&
           name.find('\0') == std::string_view::npos;
}

void require_allowed(bool allowed, std::string_view action) {
    if (!allowed) throw Error{fmt::format("the helper refuses to {}", printable(action.substr(0, 300))), ""};
}

/// What comes before the arguments that the main process chooses. Throws if the policy has no such script or plugin.
std::vector<std::string> own_words(const Script& script, const Policy& policy) {
    if (script.plugin) {
        require_allowed(*script.plugin < policy.plugins.size(), "call that plugin");
        return {policy.plugins[*script.plugin].at(0)};
    }
    const auto found = std::ranges::find(policy.scripts, script.hook, &Policy::Program::hook);
    require_allowed(found != policy.scripts.end() && !found->words.empty(),
                    fmt::format("run a {} script", script_type(script.hook)));
    return found->words;
}

void require_at_most(std::size_t count, std::size_t limit, std::string_view things) {
    if (count > limit)
        throw Error{fmt::format("the helper refuses {} {}", count, things), fmt::format("the limit is {}", limit)};
}

void require_same_family(const IpAddress& address, const std::optional<IpAddress>& other) {
    require_allowed(!other || other->family == address.family, "mix IPv4 and IPv6 in one address or route");
}

/// Every request has an overload, so that a new one cannot go unchecked.
struct RequestChecker {
    const Policy& policy;

    void operator()(const request::SetPolicy&) const { require_allowed(false, "take a second policy"); }
    /// The policy may name /dev/stdout, which would then lead wherever the sender likes.
    void operator()(const request::ShareOutput&) const { require_allowed(false, "change its output"); }

    void operator()(const request::OpenFile& file) const {
        require_allowed(
            policy_lists(policy.readable_files, file.path) || policy_lists(policy.writable_files, file.path) ||
                std::ranges::any_of(policy.readable_folders,
                                    [&](const std::string& folder) { return is_directly_inside(file.path, folder); }),
            "read " + file.path);
    }
    void operator()(const request::ListFolder& folder) const {
        require_allowed(policy_lists(policy.readable_folders, folder.path), "list " + folder.path);
    }
    void operator()(const request::WriteFile& file) const {
        require_allowed(policy_lists(policy.writable_files, file.path), "write " + file.path);
    }
    void operator()(const request::WritePidFile&) const {
        require_allowed(!policy.pid_file.empty(), "write a pid file");
    }

    void operator()(const request::NoteCaller& note) const {
        require_allowed(!note.caller || !policy.caller_folder.empty(), "note a caller");
    }

    void operator()(const request::OpenSockets& open) const {
        const SocketRequest& socket = open.socket;
        require_allowed(socket.local.port == 0 || policy_lists(policy.ports, socket.local.port),
                        fmt::format("bind port {}", socket.local.port));
        require_allowed(socket.count >= 1 && socket.count <= most_queues, fmt::format("open {} sockets", socket.count));
        require_allowed(!socket.listen || socket.transport == Transport::tcp, "listen on a UDP socket");
    }
    void operator()(const request::ListenUnix& socket) const {
        require_allowed(policy_lists(policy.unix_sockets, socket.path), "listen on " + socket.path);
    }

    void operator()(const request::OpenDevice& device) const {
        require_allowed(policy.device, "open a device");
        require_allowed(device.queues >= 1 && device.queues <= most_queues,
                        fmt::format("open {} queues", device.queues));
    }
    void operator()(const request::SetLink&) const { require_allowed(policy.device, "configure a device"); }
    void operator()(const request::SetAddresses& set) const {
        require_allowed(policy.device, "set addresses");
        require_at_most(set.addresses.size(), most_addresses, "addresses");
        for (const InterfaceAddress& address : set.addresses) require_same_family(address.local.address, address.peer);
    }
    void operator()(const request::SetRoutes& set) const {
        const bool is_empty = set.routes.routes.empty() && !set.routes.redirect_ipv4 && !set.routes.redirect_ipv6;
        require_allowed(policy.device && (policy.routes || is_empty), "set routes");
        require_at_most(set.routes.routes.size(), most_routes, "routes");
        require_same_family({Family::v4}, set.routes.gateway_ipv4);
        require_same_family({Family::v6}, set.routes.gateway_ipv6);
        for (const Route& route : set.routes.routes) require_same_family(route.destination.address, route.gateway);
    }
    void operator()(const request::SetDns& set) const {
        const DnsSettings& dns = set.settings;
        require_allowed(policy.device && (policy.dns || dns.servers.empty()), "set DNS");
        require_at_most(
            std::max({dns.servers.size(), dns.search_domains.size(), dns.routed_domains.size(), dns.choices.size()}),
            most_names, "DNS servers or domains");
        for (const DnsChoice& choice : dns.choices) {
            require_at_most(std::max(choice.servers.size(), choice.routed_domains.size()), most_names,
                            "DNS servers or domains");
        }
    }
    void operator()(const request::SetNat& set) const {
        require_allowed(policy.device && (policy.nat || set.networks.empty()), "set up NAT");
        require_at_most(set.networks.size(), most_names, "networks to masquerade");
    }
    void operator()(const request::CheckForwarding& check) const {
        require_allowed(policy.device, "check forwarding");
        require_at_most(check.networks.size(), most_routes, "routes");
    }
    void operator()(const request::OpenNameSockets&) const {
        require_allowed(policy.device && policy.names, "answer DNS queries");
    }
    void operator()(const request::ListNameServers&) const { require_allowed(policy.names, "list the name servers"); }
    void operator()(const request::EngageKillSwitch& engage) const {
        require_allowed(policy.device && policy.kill_switch, "engage a kill switch");
        require_at_most(engage.servers.size(), most_servers, "server addresses");
        for (const KnownServer& server : engage.servers)
            require_at_most(server.name.size(), most_names, "bytes in a name");
    }

    void operator()(const Script& script) const {
        own_words(script, policy);
        require_at_most(script.arguments.size(), most_script_arguments, "script arguments");
        require_at_most(script_size(script), most_script_bytes, "bytes for a script");
    }
    void operator()(const request::OpenPlugins& open) const {
        require_at_most(script_size({.environment = open.environment}), most_script_bytes, "bytes for a plugin");
    }
    void operator()(const request::RunScript& run) const { (*this)(run.script); }
    void operator()(const request::SetPartingScripts& parting) const {
        require_at_most(parting.scripts.size(), most_parting_scripts, "parting scripts");
        for (const Script& script : parting.scripts) (*this)(script);
    }

    // These only read, or undo what this tunnel did, or follow the configuration.
    void operator()(const request::ReloadPolicy&) const {}
    void operator()(const request::SwapPolicy&) const {}
    void operator()(const request::ReleaseDevice&) const {}
    void operator()(const request::SpareServer&) const {}
    void operator()(const request::SpareNameServers&) const {}
    void operator()(const request::DeviceDrops&) const {}
    void operator()(const request::DefaultGateway&) const {}
    void operator()(const request::LiftKillSwitch&) const {}
    void operator()(const request::InheritedServers&) const {}
    void operator()(const request::CancelScript&) const {}
    void operator()(const request::CollectScripts&) const {}
    void operator()(const request::Finish&) const {}
};

}  // namespace

void check_request(const Request& request, const std::optional<Policy>& policy) {
    if (policy) return std::visit(RequestChecker{*policy}, request);
    require_allowed(std::holds_alternative<request::SetPolicy>(request) ||
                        std::holds_alternative<request::ShareOutput>(request) ||
                        std::holds_alternative<request::Finish>(request),
                    "do anything before it has a policy");
}

std::size_t script_size(const Script& script) {
    std::size_t size = sizeof script + script.certificate.size() + (script.input_file ? script.input_file->size() : 0);
    for (const std::string& argument : script.arguments) size += sizeof(std::string) + argument.size();
    for (const auto& [name, value] : script.environment) size += 2 * sizeof(std::string) + name.size() + value.size();
    return size;
}

bool is_script_variable(std::string_view name) {
    if (!is_made_of(name, "_") || name.ends_with("_proxy")) return false;
    static const std::vector<std::string_view> names = split(script_variables, ' ');
    static const std::vector<std::string_view> prefixes = split(script_variable_prefixes, ' ');
    return policy_lists(names, name) ||
           std::ranges::any_of(prefixes, [&](std::string_view start) { return name.starts_with(start); });
}

Command script_command(const Script& script, const Policy& policy) {
    Command command{.words = own_words(script, policy), .directory = policy.working_directory};
    for (const std::string& argument : script.arguments) command.words.push_back(without_control_characters(argument));

    std::map<std::string, std::string> variables;
    for (const auto& [name, value] : policy.script_environment) variables[name] = value;
    for (const auto& [name, value] : script.environment) {
        if (is_script_variable(name)) variables[name] = without_control_characters(value);
    }
    if (variables.contains("daemon_pid")) variables["daemon_pid"] = std::to_string(policy.pid);  // scripts signal it
    variables["script_type"] = script_type(script.hook);
    // A plugin's process is in the background already. Children that left its group could not be ended with it.
    if (script.plugin) variables["daemon"] = "0";
    for (const auto& [name, value] : variables) command.environment.push_back(fmt::format("{}={}", name, value));

    if (!has_trait(script.hook, HookTraits::privileged)) command.account = policy.script_account;
    return command;
}

}  // namespace vpn::platform
