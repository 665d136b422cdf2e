#pragma once

#include "core/client/credentials.hpp"
#include "core/client/probes.hpp"
#include "core/peering/keepalive.hpp"
#include "core/peering/key_rotation.hpp"
#include "core/peering/mtu_search.hpp"
#include "core/peering/peering.hpp"
#include "core/peering/push_messages.hpp"

namespace vpn {

Session::Setup client_setup(const Peering::Wiring& wiring, const Config& config, const Path& path, Instant now);

/// One session with a TLS server, from the first packet to its end. After each call, call advance().
class ClientSession {
public:
    /// Sends the first packet at the first advance(). Everything it is given must outlive it.
    ClientSession(const Peering::Wiring& wiring, Credentials& credentials, EventQueue<peering::Event>& events,
                  const Path& path, std::optional<std::size_t> entry, Instant now);
    ~ClientSession();

    /// False if the packet is not this session's.
    bool handle_packet(const Path& path, Bytes packet, Instant now);
    void handle_notice(const Notice& notice, Instant now);
    void handle_network_change(Instant now);
    void check_path(Instant now);
    void approve_server(const crypto::PeerIdentity& identity, bool approved);
    void answer_challenge(std::string_view answer);
    void say_goodbye(Instant now);
    void end(peering::Ended ended);
    void end_in_silence();

    /// Acts on everything that is due, and sends what that produces.
    void advance(Instant now);
    [[nodiscard]] Instant next_timeout() const;

    [[nodiscard]] const Path& path() const { return session_.path(); }
    [[nodiscard]] const Config& config() const { return own_; }
    [[nodiscard]] Instant started() const { return started_; }
    [[nodiscard]] bool answered() const { return session_.remote_id().has_value(); }
    [[nodiscard]] std::optional<UnixTime> peer_time() const { return session_.peer_time(); }
    /// The server knows who we are, so it may have dropped our earlier session.
    [[nodiscard]] bool committed() const { return server_ && (session_.key_id() != 0 || session_.key_message_sent()); }
    /// Since then it has acknowledged nothing for long. The handshake waits on, within `hand-window`.
    [[nodiscard]] bool silent() const { return silent_; }
    [[nodiscard]] bool has_same_server(const ClientSession& other) const;
    [[nodiscard]] bool stalled() const { return keyed_ && keyed_->stall_detector.stalled(); }
    [[nodiscard]] bool is_path_checked() const { return keyed_ && !keyed_->path_check.running(); }
    [[nodiscard]] std::shared_ptr<Peer> peer() const { return keyed_ ? keyed_->peer : nullptr; }
    [[nodiscard]] const std::optional<peering::Ended>& ended() const { return ended_; }

private:
    /// What exists once there are data keys.
    struct Keyed {
        Keyed(Session& session, std::shared_ptr<Peer> added, std::shared_ptr<const Config> in_force, const Terms& terms,
              Transmitter& transmitter, Instant now);

        std::shared_ptr<Peer> peer;
        std::shared_ptr<const Config> config;
        bool control_exit;
        KeyRotation rotation;
        Keepalive keepalive;
        StallDetector stall_detector;
        MtuSearch mtu_search;
        PathCheck path_check;
        std::string doubt;  ///< why it may carry nothing; empty once a packet has been understood
        Instant test_doubt_at = never;
        bool announced = false;
    };
    enum class Introduction : std::uint8_t { not_due, needs_approval, approved, needs_login };

    void handle_tls_established();
    void introduce_ourselves();
    void handle_key_message(const KeyMessage& message, Instant now);
    void handle_text(std::string_view text, Instant now);
    void handle_refusal(std::string_view text);
    void handle_pending(std::string_view text, Instant now);
    void handle_push(std::string_view kind, std::string_view options, Instant now);
    void apply_options(std::string_view kind, PushedOptions options, Instant now);
    void start_tunnel(std::shared_ptr<const Config> config, const Terms& terms, Instant now);
    void watch_handshake(Instant now);
    void watch_tunnel(Instant now);
    void test_doubt(Keyed& keyed, Instant now);
    [[nodiscard]] Instant handshake_silence_limit() const;

    const Peering::Wiring& wiring_;
    Credentials& credentials_;
    EventQueue<peering::Event>& events_;
    Config own_;  ///< with the settings of this remote, and nothing pushed
    std::optional<std::size_t> entry_;
    Instant started_;
    Instant give_up_at_;
    bool silent_ = false;
    Session session_;

    std::shared_ptr<const crypto::PeerIdentity> server_;
    Introduction introduction_ = Introduction::not_due;
    Offer offer_;
    Instant request_push_at_ = never;
    PushCollector collector_;
    PushedOptions pushed_;
    std::optional<Keyed> keyed_;
    std::optional<peering::Ended> ended_;
};

}  // namespace vpn
