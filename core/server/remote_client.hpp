#pragma once

#include "core/peering/keepalive.hpp"
#include "core/peering/key_rotation.hpp"
#include "core/peering/mtu_search.hpp"
#include "core/peering/push_messages.hpp"
#include "core/server/authentication.hpp"
#include "core/server/gate.hpp"

namespace vpn {

/// Has a client connect again with the login that it has. OpenVPN 3 knows the flag only with its colon.
inline std::string restart_order(std::string_view reason) {
    return fmt::format("RESTART,[P]:{}", reason);
}

/// One client of a server, from its first packet until it is forgotten. After each call, call advance().
///
/// The stages only ever move forward, and each answer counts only in the stage that asked for it. Data keys are
/// installed, and options pushed, on the last step alone.
class RemoteClient {
public:
    enum class Milestone : std::uint8_t {
        authenticating,
        authenticated,  ///< the server decides whom it displaces, and whether there is room
        awaiting_settings,
        awaiting_connect,
        awaiting_routes,
        running,
        closing,  ///< it has no tunnel; only our last message is still being delivered
        closed,
    };

    RemoteClient(ServerState& state, ClientId id, Gate::Pass pass, Instant now);
    ~RemoteClient();

    /// Opens the session from our side.
    void invite() { session_.open(); }
    /// Makes a client that is still there say so.
    void probe() { session_.send_probe(state_.transmitter); }
    bool handle_packet(Bytes packet, Instant now);
    void handle_notice(const Notice& notice, Instant now);

    void answer_key(const std::optional<Refusal>& refusal, Instant now);
    void answer_pending(const PendingLogin& pending, Instant now);
    void answer_identity(const std::optional<Refusal>& refusal, Instant now);
    void note_login_directives() { info_->has_login_directives = true; }
    void admit(const std::string& claimed_name, Instant now);
    void answer_settings(ClientSettings settings, Instant now);
    void answer_connect(ClientSettings settings, Instant now);
    void answer_routes(const std::vector<Network>& approved, Instant now);
    void update_settings(const ClientSettings& settings, Instant now);
    /// Gives up the routes that these settings lack.
    void withdraw_routes(const ClientSettings& settings);
    /// Another client comes with this fixed address, which we have.
    void yield_address(const IpAddress& address, const ClientInfo& claimant, Instant now);
    /// Drops a client that is revoked, or whom a reload would not let in. Its own session would go on accepting it.
    void review_trust(Instant now);

    void refuse(const Refusal& refusal, Instant now);
    /// The client is to try again in a while.
    void refuse_for_now(std::string reason, std::string_view for_client, Instant now);
    /// Ends the tunnel at once. `farewell`, if there is one, is then delivered for a few seconds at most.
    void close(std::string reason, std::string_view farewell, Instant now);
    /// Tells it to connect again, in the way that it understands.
    void dismiss(std::string reason, std::string_view restart, Instant now);

    void advance(Instant now);
    [[nodiscard]] Instant next_timeout() const;

    [[nodiscard]] Milestone stage() const { return stage_; }
    /// It has got through TLS, and said who it is.
    [[nodiscard]] bool is_introduced() const { return stage_ != Milestone::authenticating || identity_pending_; }
    [[nodiscard]] const ClientInfo& info() const { return *info_; }
    /// The name that it has, or will have, once it is authenticated.
    [[nodiscard]] std::string authenticated_name() const;
    [[nodiscard]] const Session& session() const { return session_; }
    /// Null unless it is running.
    [[nodiscard]] const Peer* peer() const { return keyed_ ? keyed_->peer.get() : nullptr; }

private:
    struct Keyed {
        Keyed(Session& session, std::shared_ptr<Peer> added, const Config& config, const Terms& terms,
              const LivenessConfig& liveness, Transmitter& transmitter, Instant now);

        std::shared_ptr<Peer> peer;
        KeyRotation rotation;
        Keepalive keepalive;
        MtuSearch mtu_search;
    };
    /// What is needed only until the push.
    struct Admitting {
        Offer offer;
        ClientSettings settings;
    };

    // remote_client.cpp: the session and the running tunnel
    void handle_key_message(const KeyMessage& message, Instant now);
    void handle_text(std::string_view text, Instant now);
    void send_key_message();
    void send_refusal(const Refusal& refusal, Instant now);
    void count_failed_login(std::string_view reason, Instant now);
    [[nodiscard]] Instant token_due() const;
    [[nodiscard]] bool gets_tokens() const;
    std::string token_option(Instant now);
    void send_push(std::string_view kind, const PushedOptions& options);
    void watch_tunnel(Instant now);
    void follow_with_farewell(const session::Event& event, Instant now);
    void release_resources();

    // remote_client_setup.cpp: from authentication to the push
    /// Sends it away if these settings demand another code than the one that it gave.
    bool has_proved(const ClientSettings& settings, Instant now);
    bool take_settings(ClientSettings settings, Instant now);
    void file_addresses(bool held);
    bool agree_terms(Instant now);
    void start_tunnel(Instant now);
    void ask_for_routes(std::vector<Network> routes);
    void update_routes(const ClientSettings& settings);
    void keep_only_routes(const std::vector<Network>& routes);
    void set_routes(const std::vector<Network>& routes);
    [[nodiscard]] std::vector<Network> wanted_routes(const ClientSettings& settings) const;
    void remember_pushes(const std::vector<std::string>& pushes);

    ServerState& state_;
    std::shared_ptr<ClientInfo> info_;
    Session session_;
    Milestone stage_ = Milestone::authenticating;
    bool was_asked_about_ = false;
    bool identity_pending_ = false;
    bool may_respond_ = false;
    bool password_checked_ = false;  ///< at the first handshake
    bool routes_pending_ = false;
    bool pulls_ = true;
    bool push_wanted_ = false;
    bool ends_tunnel_ = false;

    std::unique_ptr<std::vector<Buffer>> held_packets_;  ///< while its tls-crypt-v2 key is being judged
    std::unique_ptr<Admitting> admitting_;
    Terms terms_;
    Assignment ipv4_;
    Assignment ipv6_;
    std::optional<std::uint32_t> peer_id_;
    std::vector<Network> configured_routes_;           ///< whether or not it holds them
    std::optional<std::vector<Network>> next_routes_;  ///< to ask for once the pending ones are answered
    PushedOptions unsent_push_;
    std::shared_ptr<const PushedOptions> configured_pushes_;
    std::optional<TokenSession> token_session_;
    Instant renew_token_at_ = never;
    std::optional<Keyed> keyed_;
    Instant key_message_due_ = never;
    std::string farewell_;
    Instant forget_at_ = never;
};

}  // namespace vpn
