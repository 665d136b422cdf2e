#include "core/config/resolve/resolve.hpp"

namespace vpn::options {
namespace {

void resolve_scripts(Draft& draft, InputReader& reader) {
    ScriptsConfig& scripts = draft.config.scripts;
    if (draft.config.is_tls_server()) scripts.commands.erase(Hook::ipchange);
    for (auto& entry : scripts.commands) {
        ScriptCommand& command = entry.second;
        reader.attempt([&] {
            if (draft.script_security >= 2) return;
            throw ConfigError{command.where, "scripts are not allowed to run",
                              "add script-security 2, if you trust this one"};
        });
        command.words.front() = draft.absolute(command.words.front());
    }
    draft.config.tls.settings.keep_certificates = !scripts.plugins.empty() || !scripts.certificate_directory.empty();
    scripts.passwords_in_environment = draft.script_security >= 3;
    reader.attempt([&] {
        if (takes_client_keys(draft.config)) return;
        draft.refuse({"tls-crypt-v2-verify"}, "there are no client keys to judge",
                     "remove it, or use it on a server with tls-crypt-v2");
    });
    if (scripts.find(Hook::user_pass_verify) && !scripts.password_via_file && !scripts.passwords_in_environment) {
        draft.warn("auth-user-pass-verify", "with via-env the script gets the password only under script-security 3");
    }
}

void resolve_management(Draft& draft, InputReader& reader) {
    if (!draft.given("management")) {
        return draft.refuse(
            {"management-hold", "management-query-passwords", "management-client-user", "management-client-group",
             "management-client", "management-signal", "management-forget-disconnect", "management-query-remote",
             "management-query-proxy", "management-client-auth"},
            "there is no management interface", "add `management`");
    }
    ManagementConfig& management = draft.config.management.emplace(std::move(draft.management));
    management.socket_path = draft.absolute(management.socket_path);
    if (draft.management_password_file) management.password = reader.load_password(*draft.management_password_file);
    draft.config.fixed["management"] += management.password.value_or("");
    if (!draft.config.dials())
        draft.ignore({"management-query-remote", "management-query-proxy"}, "this end dials nobody");
    if (!management.address) return;
    draft.refuse({"management-client-user", "management-client-group"}, "a TCP port cannot tell who connects",
                 "use `management PATH unix`");
    if (!management.password && !management.connects) {
        draft.warn("management",
                   "anyone who can reach this port controls the tunnel; add a password file, or use a Unix socket");
    }
}

}  // namespace

void resolve_process(Draft& draft, InputReader& reader) {
    resolve_scripts(draft, reader);
    reader.attempt([&] { resolve_management(draft, reader); });

    Config& config = draft.config;
    if (config.process.name.empty()) config.process.name = tunnel_name_for_file(config.config_path);
    std::string& client_files = config.server.client_config_dir;
    client_files = draft.within_chroot(client_files);
    while (client_files.size() > 1 && client_files.ends_with('/')) client_files.pop_back();
    for (std::string* path :
         {&config.process.pid_file, &config.process.chroot, &config.log.file, &config.server.pool_file,
          &config.scripts.temporary_directory, &config.scripts.certificate_directory}) {
        *path = draft.absolute(*path);
    }
    if (config.process.status_file) config.process.status_file->path = draft.absolute(config.process.status_file->path);

    const auto require_folder = [&](std::string_view name, const std::string& path) {
        if (draft.given(name) && !path.empty()) config.folders.emplace(draft.where(name), path);
    };
    require_folder("cd", config.process.directory);
    require_folder("chroot", config.process.chroot);
    require_folder("client-config-dir", config.server.client_config_dir);
    if (config.tls.crl_is_directory) require_folder("crl-verify", config.tls.crl_path);
    const ScriptsConfig& scripts = config.scripts;
    require_folder("tls-export-cert", scripts.certificate_directory);
    if (scripts.has(Hook::user_pass_verify) || scripts.has(Hook::client_connect) ||
        scripts.has(Hook::client_key_verify))
        require_folder("tmp-dir", scripts.temporary_directory);
}

}  // namespace vpn::options
