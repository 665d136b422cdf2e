#include "core/tunnel/reload.hpp"

#include <algorithm>

#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/config/plugins.hpp"
#include "core/config/table/table.hpp"
#include "core/tunnel/login.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

using Said = decltype(Config::fixed);

/// The directives that differ, of those that are `per_process` or of the others.
std::vector<std::string> changes_between(const Said& before, const Said& after, bool per_process) {
    Said differing;
    std::ranges::set_symmetric_difference(before, after, std::inserter(differing, differing.end()));
    std::vector<std::string> names;
    for (const auto& [name, said] : differing) {
        if (((options::find_option(name)->traits & options::per_process) != 0) == per_process) names.push_back(name);
    }
    return names;
}

void require_changeable_in_place(const Config& running, const Config& wanted) {
    std::vector<std::string> names = changes_between(running.fixed, wanted.fixed, false);
    // Directives that do reload, such as `cipher`, have a say in these.
    if (running.mode != wanted.mode || running.role != wanted.role) names.emplace_back("the mode");
    if (names.empty() && running.link.tun_mtu != wanted.link.tun_mtu) names.emplace_back("the MTU");
    if (names.empty() && running.listeners != wanted.listeners) names.emplace_back("the port");
    if (names.empty()) return;
    throw Error{fmt::format("{} cannot change while the server runs", join(names, ", ")),
                "undo that change, or restart the server", ExitCode::bad_config};
}

}  // namespace

void Reload::begin(Cause cause) {
    if (cause == Cause::signal && next_) {
        desk_.memory.restart_again = true;  // the files may have changed since they were read
        return;
    }
    if (cause == Cause::signal) log::info("SIGHUP received: reading the configuration again");
    cause_ = cause;
    if (next_) return conclude(Error{"the tunnel is restarting", "try again in a moment"});
    if (std::ranges::count(desk_.config->files_read, "/dev/stdin") > 0) {
        return conclude(
            Error{"standard input cannot be read twice", "use a file to be able to reload", ExitCode::bad_config});
    }
    desk_.effects.push(effect::Reread{});
}

bool Reload::is_in_place() const {
    return cause_ == Cause::order && desk_.config->is_tls_server() && !desk_.config->dials();
}

Reload::Candidate Reload::examine(const Config& config) const {
    if (config.tls.external_key != desk_.config->tls.external_key) {
        throw Error{"a key on a card or with a management client can change only when the process is restarted",
                    "undo that change, or stop the tunnel and start it", ExitCode::bad_config};
    }
    Keys keys = load_keys(with_certificate(config, desk_.memory.certificate), desk_.memory.passphrase);
    if (keys.tls && desk_.keys().tls) keys.tls->inherit_revocations(*desk_.keys().tls, desk_.unix_now());

    const std::string fixed = join(changes_between(desk_.memory.fixed_at_start, config.fixed, true), ", ");
    if (!fixed.empty()) {
        const std::string problem =
            fmt::format("a change to {} takes effect only when the process is restarted", fixed);
        if (cause_ == Cause::order)
            throw Error{problem, "undo it, or stop the tunnel and start it", ExitCode::bad_config};
        log::warning("{}", problem);
    }
    is_in_place() ? require_changeable_in_place(*desk_.config, config) : logins_.require_obtainable(config);
    auto next = std::make_shared<Config>(config);
    if (is_in_place()) settle_plugin_hooks(*next, desk_.memory.plugin_hooks);
    return {std::move(next), std::move(keys)};
}

std::optional<Reload::Candidate> Reload::handle(const input::Reloaded& reloaded) {
    if (const auto* error = std::get_if<Error>(&reloaded.config)) {
        conclude(*error);
        return std::nullopt;
    }
    try {
        if (is_in_place()) return examine(std::get<Config>(reloaded.config));
        next_ = examine(std::get<Config>(reloaded.config));
    } catch (const Error& error) {
        finish(error);
        return std::nullopt;
    }
    desk_.apply({request::SwapPolicy{}});  // the old configuration's scripts have yet to run
    const bool needs_names = next_->config->routing.kill_switch && next_->config->dials();
    if (needs_names) book_.look_ahead(*next_->config);
    restart_by_ = desk_.now + (needs_names ? look_ahead_patience : Duration::zero());
    conclude(std::nullopt);
    return std::nullopt;
}

void Reload::finish(const std::optional<Error>& error) {
    if (error) desk_.apply({request::SwapPolicy{}});
    conclude(error);
}

void Reload::conclude(const std::optional<Error>& error) {
    if (error) log::error("{}; carrying on with the old configuration", error->what());
    if (std::exchange(cause_, std::nullopt) != Cause::order) return;
    effect::Outcome outcome;
    if (error) outcome.error.emplace(error->what(), "the old configuration stays in force", error->code());
    desk_.effects.push(std::move(outcome));
}

void Reload::restart() {
    const auto& [config, keys] = next_.value();
    desk_.apply({request::SwapPolicy{}});
    if (desk_.config->routing.kill_switch && !config->routing.kill_switch) desk_.apply({request::LiftKillSwitch{}});
    Memory memory = desk_.memory;
    memory.keys = keys;
    memory.has_run = true;
    desk_.effects.push(effect::Restart{config, std::move(memory)});
}

}  // namespace vpn
