#include "app/server/hooks.hpp"

#include "app/server/client_environment.hpp"
#include "app/server/client_files.hpp"
#include "app/tunnel/device/tunnel_device.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/clock.hpp"

namespace vpn::app {
namespace {

using platform::Hook;
using platform::ScriptResult;

constexpr std::size_t longest_refusal_text = 512;

std::string learnt_form(const Network& route) {
    return route.prefix == route.address.bits() ? route.address.to_string() : route.to_string();
}

Refusal refusal_by(std::string_view script, const ScriptResult& result) {
    return {.reason = fmt::format("the {} script {}", script, result.problem), .is_our_fault = result.is_fault};
}

std::string handshake_lane(const ClientInfo& client) {
    return fmt::format("client {}", client.id);
}

}  // namespace

ServerHooks::ServerHooks(platform::Host& host, Server& server, const TunnelDevice& device,
                         std::shared_ptr<const Config> config, std::function<void()> after_script)
    : host_{host},
      server_{server},
      device_{device},
      config_{std::move(config)},
      verdicts_{host, after_script},
      lanes_{host, std::move(after_script)} {}

platform::Script ServerHooks::script_for(Hook hook, const ClientInfo& client) const {
    platform::Script script{.hook = hook, .environment = device_.environment()};
    const bool trusted = hook != Hook::tls_verify && hook != Hook::user_pass_verify;
    (trusted ? describe_client : describe_stranger)(script.environment, client);
    return script;
}

std::string ServerHooks::lane_of(const ClientInfo& client) const {
    return config_->server.duplicate_cn || client.name.empty() ? handshake_lane(client) : "name " + client.name;
}

void ServerHooks::handle(const server::CheckIdentity& question) {
    verify_certificates(question, config_->scripts.tls_verify ? question.client->identity.chain.size() : 0);
}

/// From the root of the chain down, as OpenVPN does.
void ServerHooks::verify_certificates(const server::CheckIdentity& question, std::size_t unverified) {
    if (unverified == 0) return verify_password(question);
    const ClientInfo& client = *question.client;
    const std::size_t depth = unverified - 1;
    platform::Script script = script_for(Hook::tls_verify, client);
    script.arguments = {std::to_string(depth), client.identity.chain.at(depth).subject};
    verdicts_.run(handshake_lane(client), std::move(script), [this, question, depth](const ScriptResult& result) {
        if (result.success) return verify_certificates(question, depth);
        server_.answer_identity(question.client->id, refusal_by("tls-verify", result), platform::now());
    });
}

void ServerHooks::verify_password(const server::CheckIdentity& question) {
    const ClientInfo& client = *question.client;
    if (!question.password) return server_.answer_identity(client.id, std::nullopt, platform::now());
    platform::Script script = script_for(Hook::user_pass_verify, client);
    if (question.token) describe_token(script.environment, *question.token);
    if (config_->scripts.password_via_file) {
        script.input_file = fmt::format("{}\n{}\n", client.user, std::string_view{*question.password});
    } else if (config_->scripts.passwords_in_environment) {
        script.environment.emplace_back("password", *question.password);
    }
    verdicts_.run(handshake_lane(client), std::move(script), [this, who = question.client](const ScriptResult& result) {
        std::optional<Refusal> refusal;
        if (!result.success) {
            refusal = refusal_by("auth-user-pass-verify", result);
            refusal->reason.insert(0, fmt::format("user '{}' is refused: ", who->user));
            refusal->for_client = trim(cut(result.output, '\n').first).substr(0, longest_refusal_text);
        }
        server_.answer_identity(who->id, refusal, platform::now());
    });
}

/// Otherwise whoever logs in and leaves, again and again, would queue scripts ahead of everybody else's.
void ServerHooks::handle(const server::Abandoned& news) {
    verdicts_.abandon(handshake_lane(*news.client));
}

std::optional<ClientSettings> ServerHooks::settings_or_refuse(const ClientInfo& client,
                                                              std::string_view connect_output) {
    Refusal refusal{"it has no file in client-config-dir, which ccd-exclusive demands"};
    try {
        if (auto settings = read_client_settings(host_, *config_, client.name, connect_output)) return settings;
    } catch (const Error& error) {
        refusal = {.reason = error.what(), .is_our_fault = true};
    }
    server_.refuse(client.id, refusal, platform::now());
    return std::nullopt;
}

void ServerHooks::handle(const server::FindSettings& question) {
    const ClientId id = question.client->id;
    auto settings = settings_or_refuse(*question.client, {});
    records_[id].settings = settings;
    if (settings) server_.answer_settings(id, std::move(*settings), platform::now());
}

void ServerHooks::handle(const server::Connect& question) {
    const server::Client& client = question.client;
    if (!config_->scripts.client_connect) return finish_connect(client, {.success = true});
    lanes_.run(lane_of(*client), script_for(Hook::client_connect, *client),
               [this, client](const ScriptResult& result) { finish_connect(client, result); });
}

void ServerHooks::finish_connect(const server::Client& client, const ScriptResult& result) {
    if (!result.success) {
        return server_.refuse(client->id, refusal_by("client-connect", result), platform::now());
    }
    const auto found = records_.find(client->id);
    // It left while the script ran, and what the script set up must still be undone.
    if (found == records_.end()) return run_disconnect(*client, {});
    Record& record = found->second;
    record.connect_ran = true;
    record.connect_output = result.output;
    std::optional<ClientSettings> settings = std::exchange(record.settings, std::nullopt);
    if (!result.output.empty()) settings = settings_or_refuse(*client, result.output);
    if (settings) server_.answer_connect(client->id, std::move(*settings), platform::now());
}

void ServerHooks::handle(const server::ApproveRoutes& question) {
    const server::Client& client = question.client;
    if (!config_->scripts.learn_address) return server_.answer_routes(client->id, question.routes, platform::now());
    const auto record = records_.find(client->id);
    if (record == records_.end()) return;
    std::set<std::string> withdrawn = record->second.addresses;
    for (const Network& route : question.routes) withdrawn.erase(learnt_form(route));
    for (const std::string& address : withdrawn) unlearn(*client, address);
    approve_next_route(client, {question.routes.rbegin(), question.routes.rend()}, {});
}

void ServerHooks::approve_next_route(const server::Client& client, std::vector<Network> waiting,
                                     std::vector<Network> approved) {
    const auto record = records_.find(client->id);
    if (record == records_.end()) return;
    while (!waiting.empty() && record->second.addresses.contains(learnt_form(waiting.back()))) {
        approved.push_back(waiting.back());
        waiting.pop_back();
    }
    if (waiting.empty()) return server_.answer_routes(client->id, approved, platform::now());
    learn(client, learnt_form(waiting.back()), [this, client, waiting, approved](bool accepted) mutable {
        if (accepted) approved.push_back(waiting.back());
        waiting.pop_back();
        approve_next_route(client, std::move(waiting), std::move(approved));
    });
}

/// A reload passes over the clients whose scripts are still running.
void ServerHooks::handle(const server::Joined& news) {
    const auto record = records_.find(news.client->id);
    if (record == records_.end() || !record->second.reloaded_since) return;
    if (const auto settings = settings_or_refuse(*news.client, record->second.connect_output)) {
        server_.update_settings({{news.client->id, *settings}}, platform::now());
    }
}

void ServerHooks::handle(const server::MacLearnt& news) {
    const auto record = records_.find(news.client->id);
    if (!config_->scripts.learn_address || record == records_.end()) return;
    const auto owner = address_owners_.find(news.address);
    if (owner != address_owners_.end() && owner->second == news.client->id) return;
    // The address is in use by now, and only dropping the client can withdraw it.
    const auto refuse = [this, news](const std::string& why) {
        server_.refuse(news.client->id, {fmt::format("its address {} {}", news.address, why)}, platform::now());
    };
    if (record->second.addresses.size() >= 4 * config_->server.max_routes_per_client) return refuse("is one too many");
    learn(news.client, news.address, [refuse](bool accepted) {
        if (!accepted) refuse("is rejected by the learn-address script");
    });
}

void ServerHooks::learn(const server::Client& client, const std::string& address, std::function<void(bool)> done) {
    const auto former = address_owners_.find(address);
    const bool known = former != address_owners_.end();
    if (known) disown(former->second, address);
    address_owners_.emplace(address, client->id);
    records_.at(client->id).addresses.insert(address);
    platform::Script script = script_for(Hook::learn_address, *client);
    script.arguments = {known ? "update" : "add", address, client->name};
    lanes_.run(address, std::move(script), [this, client, address, done = std::move(done)](const ScriptResult& result) {
        if (!result.success) {
            log::limited(log::Level::warning, "{}: {} is not routed to it: the learn-address script {}",
                         client->label(), address, result.problem);
            disown(client->id, address);
        }
        if (result.is_fault) server_.refuse(client->id, refusal_by("learn-address", result), platform::now());
        done(result.success);
    });
}

bool ServerHooks::disown(ClientId id, const std::string& address) {
    if (const auto record = records_.find(id); record != records_.end()) record->second.addresses.erase(address);
    const auto owner = address_owners_.find(address);
    if (owner == address_owners_.end() || owner->second != id) return false;
    address_owners_.erase(owner);
    return true;
}

void ServerHooks::unlearn(const ClientInfo& client, const std::string& address) {
    if (!disown(client.id, address) || !config_->scripts.learn_address) return;
    platform::Script script = script_for(Hook::learn_address, client);
    script.arguments = {"delete", address};
    lanes_.run(address, std::move(script), [](const ScriptResult& result) {
        if (!result.success) log::limited(log::Level::warning, "the learn-address script {}", result.problem);
    });
}

void ServerHooks::handle(const server::Left& news) {
    const auto record = records_.extract(news.client->id);
    if (record.empty()) return;
    lanes_.abandon(handshake_lane(*news.client));
    if (record.mapped().connect_ran) run_disconnect(*news.client, news.traffic);
    for (const std::string& address : record.mapped().addresses) unlearn(*news.client, address);
}

void ServerHooks::run_disconnect(const ClientInfo& client, const Traffic& traffic) {
    if (!config_->scripts.client_disconnect) return;
    platform::Script script = script_for(Hook::client_disconnect, client);
    describe_totals(script.environment, client, traffic);
    lanes_.run(lane_of(client), std::move(script), [](const ScriptResult& result) {
        if (!result.success) log::limited(log::Level::warning, "the client-disconnect script {}", result.problem);
    });
}

void ServerHooks::reconfigure(std::shared_ptr<const Config> config) {
    config_ = std::move(config);
    for (auto& [id, record] : records_) record.reloaded_since = true;
}

std::map<ClientId, ClientSettings> ServerHooks::reread_settings(const Config& config) const {
    std::map<ClientId, ClientSettings> all;
    server_.for_each_client([&](const ClientInfo& client, const Peer&) {
        const auto record = records_.find(client.id);
        if (record == records_.end()) return;
        all.emplace(client.id, read_client_settings(host_, config, client.name, record->second.connect_output)
                                   .value_or(ClientSettings{.disabled = true}));
    });
    return all;
}

}  // namespace vpn::app
