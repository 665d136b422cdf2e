#include "app/tunnel/run_tunnel.hpp"

#include <unistd.h>

#include <csignal>

#include "app/cli/check.hpp"
#include "app/ops/startup.hpp"
#include "app/tunnel/dial/address_book.hpp"
#include "app/tunnel/setup.hpp"
#include "app/tunnel/supervisor.hpp"
#include "core/base/log.hpp"
#include "crypto/providers.hpp"
#include "crypto/tls/context.hpp"
#include "platform/files.hpp"
#include "platform/process/sandbox.hpp"

namespace vpn::app {
namespace {

/// Nothing if a passphrase must be asked for, which a management client can only be once the loop runs.
std::optional<Keys> keys_without_passphrase(const Config& config) {
    try {
        return load_keys(config);
    } catch (const crypto::PassphraseError& error) {
        if (error.was_given()) throw;
        return std::nullopt;
    }
}

void give_up_privilege(platform::Host& host, const Config& config) {
    host.share_output();
    host.set_policy(policy_for(config));
    crypto::load_providers();  // they are shared libraries, which a chroot would hide
    const ProcessConfig& process = config.process;
    log::detail("sandbox: {}", platform::enter_sandbox({process.user, process.group, process.chroot}));
}

}  // namespace

int run_tunnel(const std::vector<std::string>& arguments, const TunnelHooks& hooks) {
    std::signal(SIGPIPE, SIG_IGN);
    const ConfigSource source{arguments, hooks.adjust_config};
    const FileReader files = local_files();
    std::unique_ptr<platform::Host> host =
        hooks.start_host([source, files] { return policy_for(source.load_and_check(files)); });

    Config config = source.load_and_check(files);
    std::optional<Keys> keys = keys_without_passphrase(config);
    const std::string& directory = config.process.directory;
    if (::chdir(directory.c_str()) != 0) throw platform::os_error("change to the folder '" + directory + "'");

    Startup startup{config};
    try {
        const auto servers =
            config.process.chroot.empty() ? std::vector<platform::KnownServer>{} : resolve_servers(config);
        give_up_privilege(*host, config);
        const FileReader files_later = helper_files(*host, files.working_directory);
        supervise({*host, startup, [&] { return source.load(files_later); }, hooks.connected, servers},
                  std::move(config), std::move(keys));
        return static_cast<int>(ExitCode::success);
    } catch (const Error& error) {
        host.reset();  // whoever waits for the verdict must find the host restored
        return startup.fail(error);
    }
}

}  // namespace vpn::app
