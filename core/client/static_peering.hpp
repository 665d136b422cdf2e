#pragma once

#include <list>

#include "core/base/events.hpp"
#include "core/peering/keepalive.hpp"
#include "core/peering/mtu_search.hpp"
#include "core/peering/peering.hpp"

namespace vpn {

/// Either end of a classic static-key tunnel. There is no handshake: "connected" means that the peer has been heard.
class StaticPeering final : public Peering {
public:
    StaticPeering(const Wiring& wiring, Instant now);
    ~StaticPeering() override;
    StaticPeering(const StaticPeering&) = delete;
    StaticPeering& operator=(const StaticPeering&) = delete;

    void handle_dialled(const Path& path, std::size_t entry, Instant now) override;
    void handle_accepted(const Path& path, Instant now) override;
    void handle_link_down(LinkId link, Instant now) override;
    void handle_packet(const Path& /*path*/, Bytes /*packet*/, Instant /*now*/) override {}
    void handle_notice(const Notice& notice, Instant now) override;
    void handle_network_change(Instant now) override;
    void handle_timeout(Instant now) override;
    void check_path(Instant now) override;
    [[nodiscard]] bool is_path_checked() const override;
    void disconnect(Instant now) override;

    std::optional<peering::Event> poll_event() override { return events_.pop(); }
    [[nodiscard]] Instant next_timeout() const override;
    [[nodiscard]] const Peer* peer() const override { return peer_.get(); }

private:
    void install_peer(Instant now);
    void start(const std::optional<Path>& path, Instant now);
    void stop();
    void end(peering::Ended ended, Instant now);
    void use_path(const std::optional<Path>& path);
    void handle_occ(const Notice& notice, Instant now);
    void watch_for_peer(Instant now);
    void greet(Instant now);
    void renumber(Instant now);
    void probe_old_run(Instant now);

    Wiring wiring_;
    std::shared_ptr<const Config> config_;
    std::optional<std::size_t> entry_;
    /// Kept across reconnections, and its replay window with it.
    std::shared_ptr<Peer> peer_;
    std::optional<Path> path_;
    std::list<LinkId> unproven_links_;  ///< accepted TCP connections that have not shown the key, oldest first
    std::optional<Keepalive> keepalive_;
    std::optional<MtuSearch> mtu_search_;  ///< while connected
    EventQueue<peering::Event> events_;

    bool connected_ = false;
    std::uint64_t packets_before_start_ = 0;
    std::optional<std::uint64_t> packets_before_check_;
    bool options_compared_ = false;
    Duration greeting_interval_{};
    Instant greet_at_ = never;
    Instant give_up_at_ = never;
    /// To a peer that heard an earlier run of ours in the second that this one began, our packets are replays.
    Instant renumber_at_ = never;
    UnixTime id_time_ = 0;
    Instant doubted_since_{};  ///< when a stale packet came
    Instant probe_at_ = never;
    int probes_ = 0;
};

}  // namespace vpn
