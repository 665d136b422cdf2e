#pragma once

#include "core/data/flow/sender.hpp"
#include "core/packet/merger.hpp"

namespace vpn {

/// What becomes of a payload once it has proved authentic and fresh: it is unframed and checked, and goes to the
/// device, to another peer or to the control plane. Call it under the worker's lock and the peer's receive lock.
class Delivery {
public:
    Delivery(Switchboard::Tables& tables, Merger& merger, Sender& sender, ControlSink& control, Alarms& alarms)
        : tables_{tables}, merger_{merger}, sender_{sender}, control_{control}, alarms_{alarms} {}

    /// Names the peer whose payloads follow.
    void begin(Channel& channel, const Path& path, Instant now);
    /// The payload must stay where it is until flush().
    void deliver(MutableBytes payload);
    /// Call before letting go of the peer's lock.
    void end(bool is_report_due);
    /// Delivers what has waited long enough for a repair. It takes the peer's lock itself.
    void handle_timeout(Channel& channel, Instant now);
    /// Writes to the device. It needs no lock.
    void flush();

private:
    std::optional<MutableBytes> unwrap(MutableBytes payload);
    void dispatch(MutableBytes content);
    void read_line_message(MutableBytes content);
    void deliver_released(std::size_t from);
    void deliver_inner(MutableBytes bytes);
    void deliver_packet(MutableBytes bytes);
    void deliver_frame(MutableBytes frame);
    void relay_to_others(Bytes packet);
    void refuse_ipv6(const IpPacket& packet, const IpAddress& refuser);
    bool owns_source(const IpPacket& packet);
    void deny(const IpPacket& packet);
    bool learn_source(Bytes frame);
    void count_inner(Bytes packet);
    void refuse_framing(Bytes payload);
    void notify(Notice::Kind kind, Bytes bytes, unsigned per_second = 1);

    Switchboard::Tables& tables_;
    Merger& merger_;
    Sender& sender_;
    ControlSink& control_;
    Alarms& alarms_;
    Compressor compressor_;
    Buffer refusal_;
    std::vector<Buffer> released_;  ///< by the repairer, and kept until the merger is done with them

    Channel* channel_ = nullptr;
    const Path* path_ = nullptr;
    std::uint64_t inner_bytes_before_ = 0;
    Instant now_{};
    std::optional<IpAddress> checked_source_;  ///< the last that was found to be this peer's
};

}  // namespace vpn
