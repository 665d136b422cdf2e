#include "core/config/plugins.hpp"

namespace vpn {

std::vector<Answerer> ScriptsConfig::answerers(Hook hook) const {
    std::vector<Answerer> all;
    const auto add_plugins = [&](Hook form) {
        for (std::size_t index = 0; index < plugins.size(); ++index) {
            if ((plugins[index].hooks & bit_of(form)) == 0) continue;
            all.push_back({Answerer::Kind::plugin, form, static_cast<std::uint8_t>(index)});
        }
    };
    add_plugins(hook);
    if (hook == Hook::client_connect) add_plugins(Hook::client_connect_v2);
    if (find(hook) != nullptr) all.push_back({Answerer::Kind::script, hook});
    if (management_judges && hook == Hook::user_pass_verify) all.push_back({Answerer::Kind::management, hook});
    return all;
}

void settle_plugin_hooks(Config& config, const std::vector<HookSet>& taken) {
    std::vector<PluginConfig>& plugins = config.scripts.plugins;
    for (std::size_t index = 0; index < plugins.size(); ++index) plugins[index].hooks &= taken.at(index);

    const bool counts_on_passwords = config.tls.settings.client_certificate != crypto::ClientCertificate::require ||
                                     config.server.username_as_common_name || config.server.password_optional;
    if (plugins.empty() || !config.is_tls_server() || !counts_on_passwords) return;
    if (config.scripts.has(Hook::user_pass_verify)) return;
    throw ConfigError{plugins.back().where,
                      "no plugin checks passwords, though verify-client-cert, username-as-common-name or "
                      "auth-user-pass-optional counts on that",
                      "load one that does, or add auth-user-pass-verify"};
}

}  // namespace vpn
