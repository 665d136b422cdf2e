#pragma once

#include <functional>
#include <map>
#include <set>

#include "app/server/script_lanes.hpp"
#include "core/server/server.hpp"

namespace vpn::app {

class TunnelDevice;

/// Answers a Server's questions about its clients, from the per-client files and the scripts.
class ServerHooks {
public:
    /// `after_script` is called whenever a script has ended, as the server may then have more to say.
    ServerHooks(platform::Host& host, Server& server, const TunnelDevice& device, std::shared_ptr<const Config> config,
                std::function<void()> after_script);

    void handle(const server::CheckIdentity& question);
    void handle(const server::Abandoned& news);
    void handle(const server::FindSettings& question);
    void handle(const server::Connect& question);
    void handle(const server::ApproveRoutes& question);
    void handle(const server::Joined& news);
    void handle(const server::MacLearnt& news);
    void handle(const server::Left& news);

    /// What each running client's settings would be under this configuration. Throws Error if a file is bad.
    [[nodiscard]] std::map<ClientId, ClientSettings> reread_settings(const Config& config) const;
    void reconfigure(std::shared_ptr<const Config> config);
    /// No script that sets something up for a client, or undoes it, is running. Verdicts on identity do not count:
    /// they leave nothing behind, and one may be deferred for as long as a person takes.
    [[nodiscard]] bool idle() const { return lanes_.idle(); }

private:
    /// Kept from a client's FindSettings until it leaves.
    struct Record {
        std::optional<ClientSettings> settings;  ///< only until Connect is answered
        std::string connect_output;
        bool connect_ran = false;
        bool reloaded_since = false;
        std::set<std::string> addresses;  ///< that learn-address has been told of
    };

    void verify_certificates(const server::CheckIdentity& question, std::size_t unverified);
    void verify_password(const server::CheckIdentity& question);
    std::optional<ClientSettings> settings_or_refuse(const ClientInfo& client, std::string_view connect_output);
    void finish_connect(const server::Client& client, const platform::ScriptResult& result);
    void run_disconnect(const ClientInfo& client, const Traffic& traffic);
    void approve_next_route(const server::Client& client, std::vector<Network> waiting, std::vector<Network> approved);
    void learn(const server::Client& client, const std::string& address, std::function<void(bool accepted)> done);
    void unlearn(const ClientInfo& client, const std::string& address);
    /// False if the address was not, or is no longer, that client's.
    bool disown(ClientId id, const std::string& address);

    [[nodiscard]] platform::Script script_for(platform::Hook hook, const ClientInfo& client) const;
    [[nodiscard]] std::string lane_of(const ClientInfo& client) const;

    platform::Host& host_;
    Server& server_;
    const TunnelDevice& device_;
    std::shared_ptr<const Config> config_;
    ScriptLanes verdicts_;
    ScriptLanes lanes_;
    std::map<ClientId, Record> records_;
    std::map<std::string, ClientId> address_owners_;
};

}  // namespace vpn::app
