#pragma once

#include <set>

#include "core/server/one_time_codes.hpp"
#include "core/server/server.hpp"
#include "core/tunnel/scripts.hpp"

namespace vpn {

class Device;

/// Owns the questions that a Server asks about each client, and answers them from files, or through Scripts from
/// plugins, scripts and the management interface, at once or later:
///   its tls-crypt-v2 key -> identity (tls-verify, the password, a one-time code) -> settings (ccd) -> client-connect
///   -> routes (learn-address)
/// Only that client waits. What a script has set up is undone when the client leaves, even if it left while the script
/// ran. It also keeps the ifconfig-pool-persist file in step with the pools.
class Admission {
public:
    /// Reads the pool file and that of used codes, which need not exist yet.
    Admission(Desk& desk, Scripts& scripts, const Device& device, Server& server);

    void handle(const server::Event& event);
    void handle_timeout();
    [[nodiscard]] Instant next_timeout() const { return std::min(save_due_, shed_due_); }

    /// What each running client's settings would be under this configuration. Throws Error if a file is bad.
    [[nodiscard]] std::map<ClientId, ClientSettings> reread_settings(const Config& config) const;
    /// A reload passes over the clients whose scripts are still running; they catch up when they join.
    void note_reload();
    /// A failure is logged, and tried again later.
    void save_pool();
    [[nodiscard]] std::vector<ClientReport> report_clients(const Switchboard& switchboard, Instant now) const;

private:
    /// Kept from a client's FindSettings until it leaves.
    struct Record {
        std::optional<ClientSettings> settings;  ///< only until Connect is answered
        std::string connect_output;
        bool connect_ran = false;
        bool reloaded_since = false;
        std::set<std::string> addresses;  ///< that it holds or is asking for, under learn-address
        std::vector<Network> unjudged;    ///< of the routes asked for, the last first
        std::vector<Network> approved;
    };
    /// Kept while anybody holds an address, or learn-address knows of it.
    struct Learnt {
        server::Client holder;               ///< whom its traffic goes to
        server::Client believed;             ///< the last that the script agreed to, who may have left
        std::vector<server::Client> asking;  ///< whose verdicts are yet to come, unless a `delete` follows them
    };

    // Who it is: admission_identity.cpp.
    void on(const server::CheckClientKey& question);
    void on(const server::CheckIdentity& question);
    void on(const server::Responded& news);
    void on(const server::Gone& news);
    void take_verdict(const ClientInfo& client, const ScriptResult& verdict, bool by_password);
    /// False if it has refused the client.
    bool spend_code(const server::CheckIdentity& question, UnixTime sent);
    void tell_management(ClientNotice::Kind kind, const Script& script, std::string detail = {});
    void tell_of_address(const ClientInfo& client, const Network& route);

    // Its addresses: admission_addresses.cpp.
    void on(const server::ApproveRoutes& question);
    void on(const server::MacLearnt& news);
    void approve_next_route(const server::Client& client);
    void grant_routes(const ClientInfo& client, const std::vector<Network>& routes);
    [[nodiscard]] bool wants(const server::Client& client, const std::string& address) const;
    void hold(const server::Client& client, const std::string& address);
    void release(const server::Client& client, const std::string& address);
    void learn(const server::Client& client, const std::string& address, std::function<void(bool accepted)> done);
    void settle(const std::string& address);

    void on(const server::FindSettings& question);
    void on(const server::Connect& question);
    void on(const server::Joined& news);
    void on(const server::Left& news);

    std::optional<ClientSettings> settings_or_refuse(const ClientInfo& client, std::string_view connect_output);
    void finish_connect(const server::Client& client, const Scripts::Verdict& result);
    void run_disconnect(const ClientInfo& client, const Traffic& traffic);

    static Refusal refusal_by(const ScriptResult& result) {
        return {.reason = result.problem, .is_our_fault = result.is_fault};
    }
    [[nodiscard]] std::string used_codes_path() const;
    [[nodiscard]] bool has(Hook hook) const { return desk_.config->scripts.has(hook); }
    [[nodiscard]] Script script_for(Hook hook, const ClientInfo& client) const;
    [[nodiscard]] Script parting_script(const ClientInfo& client, const Traffic& traffic) const;
    [[nodiscard]] std::string lane_of(const ClientInfo& client) const;

    Desk& desk_;
    Scripts& scripts_;
    const Device& device_;
    Server& server_;
    std::map<ClientId, Record> records_;
    std::map<ClientId, std::string> login_outputs_;  ///< the directives that came with a verdict, until Connect
    /// To logins whose response is still being judged. Once the client is in, a refusal of that would come too late.
    std::map<ClientId, std::function<void()>> held_consents_;
    std::set<ClientId> known_to_management_;
    std::map<std::string, Learnt> learnt_;
    OneTimeCodes codes_;
    std::string saved_pool_;
    Instant save_due_ = never;
    Instant shed_due_ = never;
};

}  // namespace vpn
