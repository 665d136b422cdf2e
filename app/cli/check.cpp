#include "app/cli/actions.hpp"

#include "app/tunnel/setup.hpp"
#include "core/base/log.hpp"
#include "core/config/client_settings.hpp"
#include "core/config/keys.hpp"
#include "core/config/summary.hpp"
#include "crypto/tls/context.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/process/account.hpp"

namespace vpn::app {
namespace {

void check_keys(const Config& config, const FaultHandler& on_fault) {
    try {
        const Keys keys = load_keys(config, std::nullopt, on_fault);
        if (!keys.tls) return;
        for (const std::string& warning : keys.tls->warnings(platform::unix_now())) log::warning("{}", warning);
    } catch (const crypto::PassphraseError& error) {
        if (error.was_given()) throw;
        log::warning("the private key is encrypted, so it was not checked; add --askpass FILE to check it too");
    }
}

void warn_of_fault(const Error& error) {
    log::warning("{}", error.what());
}

/// Only a warning: a service manager may make the folder just before it starts the tunnel.
void check_output_folders(const Config& config) {
    const auto& status = config.process.status_file;
    for (const std::string& path :
         {config.log.file, config.process.pid_file, config.server.pool_file, status ? status->path : ""}) {
        if (path.empty() || platform::file_exists(platform::folder_of(path))) continue;
        log::warning("'{}' cannot be written while its folder is missing", path);
    }
}

/// Only a warning: a faulty file shuts out one client, and the server runs.
void check_client_files(Config& config) {
    const std::string& folder = config.server.client_config_dir;
    if (folder.empty()) return;
    const auto read = [](const std::string& path) { return platform::read_file(path); };
    std::vector<std::string> names;
    attempt(warn_of_fault, [&] { names = platform::list_directory(folder); });
    for (const std::string& name : names) {
        const std::string path = platform::absolute_path(name, folder);
        if (name == used_codes_file || !platform::is_plain_file(path)) continue;
        attempt(warn_of_fault, [&] {
            const auto apply = [&](const ReadIncluded& read_included) {
                return apply_client_settings(config, default_client_settings(config), read(path), path, read_included);
            };
            // The secret may stand in a file that this one includes.
            const auto skip = [](const std::string&) { return std::string{}; };
            if (apply(read).totp && apply(skip).totp) check_secret_file(config, path);
        });
    }
}

}  // namespace

void run_check(const std::vector<std::string>& arguments) {
    // Each fault is logged when the next one comes, and the last is thrown.
    std::optional<Error> last;
    int count = 0;
    FileReader files = local_files();
    files.on_fault = [&](const Error& error) {
        constexpr int most_faults = 20;  // a file that is no configuration at all has a fault on every line
        if (++count > most_faults) throw Error{"there are too many faults to go on", "mend these first", last->code()};
        if (last) log::error("{}", last->what());
        last = error;
    };
    Config config;
    if (attempt(files.on_fault, [&] { config = ConfigSource{arguments}.load_and_check(files); }) &&
        config.is_resolved) {
        attempt(files.on_fault, [&] { check_keys(config, files.on_fault); });
    }
    if (last) throw Error{*last};
    // Only a warning: a profile is often checked on another machine than the one that will run it.
    attempt(warn_of_fault, [&] { platform::find_account(config.process.user, config.process.group); });
    check_output_folders(config);
    check_client_files(config);
    for (const std::string& note : config.notes) log::info("{}", note);
    for (const std::string& warning : config.warnings) log::warning("{}", warning);
    print(summarise(config) + "The configuration is valid.\n");
}

}  // namespace vpn::app
