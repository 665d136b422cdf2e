#pragma once

#include <array>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/data/notice.hpp"
#include "core/tunnel/messages.hpp"

namespace vpn::app {

struct QueuedPacket {
    Path path;
    Buffer bytes;
};
/// Follows the last of the connection's packets.
using input::LinkDown;
using input::PortClosed;
struct DeviceLost {
    std::uint64_t attachment = 0;
};
struct WorkerFailed {
    std::exception_ptr error;
};
using EngineEvent = std::variant<QueuedPacket, LinkDown, Notice, PortClosed, DeviceLost, WorkerFailed>;

/// What the workers have for the control thread, in bounded memory. Anyone on the network can send control packets,
/// so they wait in lanes chosen by their source and served in turn: a flood fills its own lanes and no others.
/// Everything else goes ahead of them.
class Inbox : public ControlSink {
public:
    static constexpr std::size_t lane_count = 256;
    /// An IPv4 address or an IPv6 /64 can fill only so many lanes. Odd, as some hosts use only even ports.
    static constexpr std::size_t lanes_per_sender = 31;
    static constexpr std::size_t lane_bytes = 24 << 10;
    static constexpr std::size_t packets_per_take = 32;
    static constexpr std::size_t notice_bytes = 4 << 20;

    /// `wake` is called, on any thread, when there is something to take and no earlier call is unanswered.
    explicit Inbox(std::function<void()> wake) : wake_{std::move(wake)} {}

    void control_packet(const Path& path, Bytes packet) override;
    void notice(Notice notice) override;
    void link_down(const Path& path, std::string reason);
    /// Kept once, however often it comes before being taken.
    void port_closed(LinkId link);
    /// For what is too rare to need a bound.
    void report(EngineEvent event);

    /// One turn's worth. If more is left, `wake` is called again.
    std::vector<EngineEvent> take();
    [[nodiscard]] std::uint64_t dropped_packets() const;

private:
    struct Lane {
        std::list<EngineEvent> events;
        std::size_t bytes = 0;
    };

    Lane& lane_of(const Path& path);
    void add_to_lane(Lane& lane, EngineEvent event);
    void add_urgent(EngineEvent event);
    void wake_once();

    std::function<void()> wake_;
    mutable std::mutex mutex_;
    std::vector<EngineEvent> urgent_;
    std::size_t urgent_bytes_ = 0;
    std::set<LinkId> closed_ports_;
    std::array<Lane, lane_count> lanes_;
    std::deque<Lane*> busy_lanes_;
    std::uint64_t dropped_packets_ = 0;
    bool woken_ = false;
};

}  // namespace vpn::app
