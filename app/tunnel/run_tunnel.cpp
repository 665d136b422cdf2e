#include "app/tunnel/run_tunnel.hpp"

#include <unistd.h>

#include <csignal>

#include "app/ops/startup.hpp"
#include "app/plugins/plugin.hpp"
#include "app/tunnel/card.hpp"
#include "app/tunnel/driver.hpp"
#include "app/tunnel/resolver.hpp"
#include "app/tunnel/setup.hpp"
#include "core/base/log.hpp"
#include "core/tunnel/address_book.hpp"
#include "crypto/providers.hpp"
#include "crypto/tls/context.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/process/sandbox.hpp"
#include "platform/runtime_directory.hpp"

namespace vpn::app {
namespace {

/// Nothing if a passphrase or certificate must be asked for, which a management client can only be once the loop runs.
std::optional<Keys> keys_without_passphrase(const Config& config) {
    try {
        Keys keys = load_keys(config);
        if (config.tls.external_key && config.tls.external_key->gives_certificate) return std::nullopt;
        return keys;
    } catch (const crypto::PassphraseError& error) {
        if (error.was_given()) throw;
        return std::nullopt;
    }
}

/// Two runs of one profile would take the session from each other for ever. Returns the file that `claim` then locks;
/// none if there is no profile, or no place for it, as on a read-only /run.
std::string claim_profile(const Config& config, platform::Fd& claim) {
    if (config.process.name.empty() || config.config_path.empty()) return {};
    std::string path;
    try {
        const std::size_t profile = std::hash<std::string>{}(platform::real_path(config.config_path));
        path = fmt::format("{}/{}-{:x}.running", platform::make_runtime_directory(), config.process.name, profile);
        claim = platform::try_lock_file(path);
    } catch (const Error& error) {
        log::detail("{}", error.what());
        return {};
    }
    if (claim) return path;
    throw Error{fmt::format("'{}' is running already", config.config_path),
                fmt::format("stop it with `vpn down {}`, or give this one another --name", config.process.name)};
}

/// For a time when a chroot hides the resolver's files.
void resolve_servers(const Config& config, Memory& memory) {
    const Instant deadline = platform::now() + look_ahead_patience;  // DNS may be dead, and then each name takes long
    for (const AddressBook::Query& query : AddressBook::queries_ahead(config)) {
        memory.addresses[query.name] = resolve_name({.name = query.name}).addresses;
        if (platform::now() >= deadline) break;
    }
}

void inherit_kill_switch(platform::Host& host, const Config& config, Memory& memory) {
    const auto servers = host.call(request::InheritedServers{});
    if (!servers) return;
    if (!config.routing.kill_switch) {
        return log::warning("another run's kill switch is on, and may shut this tunnel in; `vpn down {}` lifts it",
                            config.process.name);
    }
    memory.kill_switch_guards = true;
    for (const auto& [name, address] : *servers) {
        if (std::ranges::count(memory.addresses[name], address) == 0) memory.addresses[name].push_back(address);
    }
}

void give_up_privilege(const Config& config) {
    crypto::load_providers();  // they are shared libraries, which a chroot would hide
    const ProcessConfig& process = config.process;
    log::detail("sandbox: {}",
                platform::enter_sandbox({process.user, process.group, process.chroot, process.lock_memory}));
}

}  // namespace

int run_tunnel(const std::vector<std::string>& arguments, const RunOptions& options) {
    std::signal(SIGPIPE, SIG_IGN);
    const ConfigSource source{arguments, options.adjust_config};
    const FileReader files = local_files();
    const platform::PolicySource policy = [source, files] { return policy_for(source.load_and_check(files)); };
    std::unique_ptr<platform::Host> host =
        options.start_host ? options.start_host(policy) : std::make_unique<platform::Host>(policy, serve_plugin);

    const Config config = source.load_and_check(files);
    Memory memory{keys_without_passphrase(config)};
    const std::string& directory = config.process.directory;
    if (::chdir(directory.c_str()) != 0) throw platform::os_error("change to the folder '" + directory + "'");

    Startup startup{config};
    platform::Fd claim;  // held until the host is restored
    try {
        platform::Policy first_policy = policy_for(config);
        if (!options.start_host) first_policy.claim_file = claim_profile(config, claim);
        host->share_output();
        host->set_policy(first_policy);
        if (!config.process.chroot.empty()) resolve_servers(config, memory);
        const std::unique_ptr<platform::CardProcess> card = start_card_process(config);
        give_up_privilege(config);
        inherit_kill_switch(*host, config, memory);
        const FileReader files_later = helper_files(*host, files.working_directory, config.process.site);
        drive_tunnel({*host, startup, [&] { return source.load(files_later); }, options.connected, card.get()}, config,
                     std::move(memory));
        host.reset();
        return static_cast<int>(ExitCode::success);
    } catch (const Error& error) {
        host.reset();  // whoever waits for the verdict must find the host restored
        return startup.fail(error);
    }
}

}  // namespace vpn::app
