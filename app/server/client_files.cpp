#include "app/server/client_files.hpp"

#include "core/base/log.hpp"
#include "platform/files.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

/// As in OpenVPN, a slash in the name is an underscore in the file's. Nothing for a name that no file can have.
std::optional<std::string> client_file_path(const std::string& folder, std::string name) {
    constexpr std::size_t longest_file_name = 255;
    if (name.empty() || name == "." || name == ".." || name.size() > longest_file_name) return std::nullopt;
    std::ranges::replace(name, '/', '_');
    return folder + "/" + name;
}

/// The helper reads only what is in the per-client folder. For the rest we need the right ourselves, as OpenVPN does.
std::string read_included(platform::Host& host, const Config& config, const std::string& path) {
    if (platform::folder_of(path) == config.server.client_config_dir) {
        if (const platform::Fd file = host.open_file(path)) return platform::read_all(file.get(), path);
    }
    return platform::read_file(path.substr(config.process.chroot.size()));
}

void apply_and_note(ClientSettings& settings, platform::Host& host, const Config& config, std::string_view text,
                    std::string_view source) {
    settings = apply_client_settings(config, settings, text, source,
                                     [&](const std::string& path) { return read_included(host, config, path); });
    for (const std::string& note : settings.notes) log::limited(log::Level::info, "{}", note);
}

bool apply_client_file(ClientSettings& settings, platform::Host& host, const Config& config, const std::string& name) {
    const auto path = client_file_path(config.server.client_config_dir, name);
    const platform::Fd file = path ? host.open_file(*path) : platform::Fd{};
    if (file) apply_and_note(settings, host, config, platform::read_all(file.get(), *path), *path);
    return static_cast<bool>(file);
}

}  // namespace

std::optional<ClientSettings> read_client_settings(platform::Host& host, const Config& config, const std::string& name,
                                                   std::string_view connect_output) {
    ClientSettings settings = default_client_settings(config);
    if (!config.server.client_config_dir.empty() && !apply_client_file(settings, host, config, name)) {
        if (config.server.require_client_config) return std::nullopt;
        apply_client_file(settings, host, config, "DEFAULT");
    }
    if (!connect_output.empty()) apply_and_note(settings, host, config, connect_output, "the output of client-connect");
    return settings;
}

}  // namespace vpn::app
