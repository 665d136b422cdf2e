#include "app/tunnel/setup.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <set>

#include "app/ops/operations.hpp"
#include "app/plugins/plugin.hpp"
#include "app/tunnel/card.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/client_settings.hpp"
#include "core/config/syntax/directive.hpp"
#include "core/server/gateway.hpp"
#include "platform/files.hpp"
#include "platform/helper/host.hpp"

namespace vpn::app {
namespace {

/// What a file of a command would run: a script without its comments.
std::string working_text(std::string_view content) {
    // A program such as the shell may name the resolver's files for reasons of its own.
    constexpr std::string_view reads_options = "foreign_option";
    if (content.starts_with("\177ELF"))
        return std::string{content.find(reads_options) != content.npos ? reads_options : ""};
    std::string text;
    for (const std::string_view line : split(content, '\n')) {
        if (!trim(line).starts_with('#')) text.append(line).push_back('\n');
    }
    return text;
}

/// Many up scripts have nothing to do with DNS, and the usual ones do nothing where their tool is not installed.
/// Standing aside for those would send queries around the tunnel.
bool script_sets_dns(const ScriptCommand& command, const FileReader& files, std::vector<std::string>& files_read) {
    // Through `files`, so that a reload inside a chroot comes to the same answer.
    const auto try_read = [&](const std::string& path) -> std::optional<crypto::SecretText> {
        try {
            crypto::SecretText content = files.read(path);
            files_read.push_back(path);
            return content;
        } catch (const Error&) {
            return std::nullopt;
        }
    };
    std::string text = join(command.words, " ");
    // The program, and the script that follows if the program is an interpreter.
    for (const std::string& word : std::span{command.words}.first(std::min<std::size_t>(2, command.words.size()))) {
        if (const auto content = word.starts_with('/') ? try_read(word) : std::nullopt) text += working_text(*content);
    }
    const auto mentions = [&](std::string_view sign) { return text.find(sign) != std::string::npos; };
    const auto is_installed = [&](const std::string& tool) {
        return std::ranges::any_of(std::array{"/sbin/", "/usr/sbin/", "/usr/bin/", "/usr/local/sbin/"},
                                   [&](const char* folder) { return try_read(folder + tool).has_value(); });
    };
    const bool needs_resolvconf = mentions("resolvconf") || mentions("resolv-conf");
    const bool needs_resolved = mentions("resolvectl") || mentions("systemd-resolve");
    if (mentions("resolv.conf")) return true;
    if (!needs_resolvconf && !needs_resolved) return mentions("foreign_option");
    return (needs_resolvconf && is_installed("resolvconf")) || (needs_resolved && is_installed("resolvectl"));
}

void settle_dns_owner(Config& config, const FileReader& files) {
    if (config.dns.apply != DnsConfig::Apply::unless_script) return;
    if (!config.device.set_addresses) {
        // Whoever sets the addresses, as NetworkManager does, sets the rest.
        config.dns.apply = DnsConfig::Apply::off;
        config.notes.emplace_back("ifconfig-noexec: DNS is left alone too; 'dns-updown force' overrides that");
        return;
    }
    for (const ScriptCommand* command : {config.scripts.find(Hook::up), config.scripts.find(Hook::route_up)}) {
        if (!command || !script_sets_dns(*command, files, config.files_read)) continue;
        config.dns.apply = DnsConfig::Apply::off;
        config.notes.push_back(command->where + ": DNS is left to this script; 'dns-updown force' overrides that");
        return;
    }
}

/// Nothing if we may not look: the helper, which is root, may still get there.
std::optional<mode_t> mode_of_path(const std::string& where, const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) == 0) return status.st_mode;
    if (errno == EACCES) return std::nullopt;
    throw ConfigError{where, fmt::format("cannot find '{}': {}", path, platform::describe_errno(errno)),
                      "check the path"};
}

void check_script(const ScriptCommand& command) {
    const std::string& program = command.words.front();
    const auto mode = mode_of_path(command.where, program);
    if (mode && (!S_ISREG(*mode) || (*mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0)) {
        throw ConfigError{command.where, fmt::format("'{}' is not an executable file", program), "run chmod +x on it"};
    }
}

void check_plugin(const PluginConfig& plugin) {
    mode_of_path(plugin.where, blaming(plugin.where, [&] { return find_plugin(plugin.words.front()); }));
}

void check_folder(const std::string& where, const std::string& path) {
    const auto mode = mode_of_path(where, path);
    if (mode && !S_ISDIR(*mode)) throw ConfigError{where, fmt::format("'{}' is not a folder", path), "check the path"};
}

void check_paths(Config& config, const FaultHandler& on_fault) {
    for (const auto& entry : config.scripts.commands) attempt(on_fault, [&] { check_script(entry.second); });
    for (const PluginConfig& plugin : config.scripts.plugins) attempt(on_fault, [&] { check_plugin(plugin); });
    for (const auto& folder : config.folders) attempt(on_fault, [&] { check_folder(folder.first, folder.second); });
    attempt(on_fault, [&] { check_card_modules(config); });
    for (const std::string& path : std::set(config.secret_files.begin(), config.secret_files.end())) {
        check_secret_file(config, path);
    }
}

void allow_scripts(platform::Policy& policy, const Config& config) {
    const ScriptsConfig& scripts = config.scripts;
    for (const HookTraits& row : hooks) {
        if (const ScriptCommand* command = scripts.find(row.hook)) policy.scripts.push_back({row.hook, command->words});
    }
    for (const PluginConfig& plugin : scripts.plugins) policy.plugins.push_back(plugin.words);

    policy.certificate_directory = scripts.certificate_directory;
    policy.script_environment.assign(scripts.environment.begin(), scripts.environment.end());
    policy.script_time_limit = scripts.time_limit.value_or(usual_script_time);
    policy.verdict_time_limit = scripts.time_limit.value_or(config.tls.handshake_window);  // a person may be asked
    policy.temporary_directory = scripts.temporary_directory;
    if (!config.process.user.empty() || !config.process.group.empty()) {
        policy.script_account = platform::find_account(config.process.user, config.process.group);
    }
}

void allow_network_changes(platform::Policy& policy, const Config& config) {
    policy.device = config.device.type != DeviceType::null;
    policy.tap = config.device.type == DeviceType::tap;
    policy.device_name = config.device.name;
    if (policy.device_name.empty()) policy.device_name = policy.tap ? "tap" : "tun";
    policy.device_node = config.device.node;
    policy.routes = policy.device && (config.device.set_addresses || config.routing.set_routes);
    policy.route_table = config.routing.table;
    policy.serves_many = config.role == Role::server;
    policy.dns = policy.device && config.dns.apply != DnsConfig::Apply::off;
    policy.nat = config.routing.nat;
    policy.names = own_name_server(config).has_value();
    policy.kill_switch = config.routing.kill_switch;
}

void allow_sockets(platform::Policy& policy, const Config& config) {
    for (const ListenerConfig& listener : config.listeners) policy.ports.push_back(listener.port);
    for (const ConnectionConfig& connection : config.connections) {
        if (connection.bind) policy.ports.push_back(connection.bind->port);
    }
    policy.mark = config.socket.mark;
    policy.bind_device = config.socket.bind_device;
}

void allow_files(platform::Policy& policy, const Config& config) {
    policy.readable_files = config.files_read;
    if (!config.tls.ca_directory.empty()) policy.readable_folders.push_back(config.tls.ca_directory);
    if (config.tls.crl_is_directory) policy.readable_folders.push_back(config.tls.crl_path);
    for (const std::string& folder : client_file_folders(config)) policy.readable_folders.push_back(folder);
    if (!config.server.client_config_dir.empty()) {
        policy.writable_files.push_back(fmt::format("{}/{}", config.server.client_config_dir, used_codes_file));
    }
    if (config.server.port_share) policy.caller_folder = config.server.port_share->caller_folder;
    if (!config.server.pool_file.empty()) {
        const bool written = config.server.pool_file_interval > Seconds::zero();
        (written ? policy.writable_files : policy.readable_files).push_back(config.server.pool_file);
    }
}

/// A link may lead into a site from elsewhere, or out of one to where its server.conf is kept.
std::string site_behind_link(const std::string& path) {
    if (!platform::is_link(path) || platform::file_exists(platform::folder_of(path) + "/format")) return {};
    return platform::folder_of(platform::real_path(path)) + "/";
}

}  // namespace

void check_secret_file(Config& config, const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & (S_IRGRP | S_IROTH)) != 0)
        config.warnings.push_back(fmt::format("other users can read '{}'; run chmod 600 on it", path));
}

FileReader local_files() {
    return {platform::current_directory(),
            [](const std::string& path) { return platform::read_file<crypto::SecretText>(path, max_input_file_size); },
            platform::list_directory,
            {},
            site_behind_link};
}

FileReader helper_files(platform::Host& host, std::string working_directory, const std::string& site) {
    const auto read = [&host](const std::string& path) {
        const platform::Fd file = host.open(request::OpenFile{path});
        if (!file) throw platform::os_error("read '" + path + "'", ENOENT);
        return platform::read_all<crypto::SecretText>(file.get(), path, max_input_file_size);
    };
    return {std::move(working_directory),
            read,
            [&host](const std::string& path) { return host.call(request::ListFolder{path}); },
            {},
            [site](const std::string&) { return site; }};
}

Config ConfigSource::load(const FileReader& files) const {
    Config config = load_config(arguments, files);
    if (adjust) adjust(config);
    settle_dns_owner(config, files);
    return config;
}

Config ConfigSource::load_and_check(const FileReader& files) const {
    Config config = load(files);
    check_paths(config, files.on_fault);
    return config;
}

platform::Policy policy_for(const Config& config) {
    platform::Policy policy;
    policy.working_directory = config.process.directory;
    allow_network_changes(policy, config);
    allow_sockets(policy, config);
    allow_files(policy, config);
    allow_scripts(policy, config);
    allow_operations(policy, config);
    return policy;
}

}  // namespace vpn::app
