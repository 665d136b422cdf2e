#pragma once

#include "core/client/client_session.hpp"

namespace vpn {

/// A TLS client. It holds the session that carries traffic and, beside it, an attempt that may replace it:
///   attempt -> (the server falls silent over our login: delayed -> attempt) -> active
/// A stalled or delayed session keeps its link while a new attempt runs, and whichever is answered first stays.
class TlsClient final : public Peering {
public:
    TlsClient(const Wiring& wiring, Credentials& credentials) : wiring_{wiring}, credentials_{credentials} {}

    void handle_dialled(const Path& path, std::size_t entry, Instant now) override;
    void handle_accepted(const Path& path, Instant now) override;
    void handle_link_down(LinkId link, Instant now) override;
    void handle_packet(const Path& path, Bytes packet, Instant now) override;
    void handle_notice(const Notice& notice, Instant now) override;
    void handle_network_change(Instant now) override;
    void handle_timeout(Instant now) override { advance(now); }
    void check_path(Instant now) override;
    [[nodiscard]] bool is_path_checked() const override { return active_ && active_->is_path_checked(); }

    void approve_server(const crypto::PeerIdentity& identity, bool approved, Instant now) override;
    void answer_challenge(std::string_view answer, Instant now) override;
    void disconnect(Instant now) override;

    std::optional<peering::Event> poll_event() override { return events_.pop(); }
    [[nodiscard]] Instant next_timeout() const override;
    [[nodiscard]] const Peer* peer() const override { return active_ ? active_->peer().get() : nullptr; }
    [[nodiscard]] std::optional<UnixTime> server_time_at_boot() const override { return server_time_at_boot_; }

private:
    using Slot = std::unique_ptr<ClientSession>;

    void start_attempt(const Path& path, std::optional<std::size_t> entry, Instant now);
    /// Whether single-session forbids an attempt beside the running session.
    [[nodiscard]] bool is_occupied() const;
    [[nodiscard]] bool is_invitation(const Path& path, Bytes packet, Instant now) const;
    void advance(Instant now);
    void review_delayed(Instant now);
    void promote_attempt(Instant now);
    void report_stall();
    void report_end(Slot& slot);
    /// Puts `successor` in the slot, and reports the link of the session that was there unless another still uses it.
    void replace(Slot& slot, Slot successor = nullptr);

    Wiring wiring_;
    Credentials& credentials_;
    EventQueue<peering::Event> events_;
    Slot active_;
    Slot attempt_;
    Slot delayed_;
    std::optional<std::size_t> entry_;
    bool stall_reported_ = false;
    Instant last_displaced_ = never;
    Throttle explanations_;
    std::optional<UnixTime> server_time_at_boot_;
};

}  // namespace vpn
