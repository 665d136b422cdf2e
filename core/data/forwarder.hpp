#pragma once

#include <memory>
#include <span>

#include "core/base/time.hpp"
#include "core/data/notice.hpp"
#include "core/data/path.hpp"
#include "core/packet/device_packet.hpp"

namespace vpn {

class Switchboard;

/// What one read from the network brought.
struct Arrival {
    Path path;
    /// UDP: one datagram, or several of `stride` bytes of which the last may be shorter.
    /// TCP: whole frames with their length prefixes, as TcpDeframer finds them.
    MutableBytes data;
    std::size_t stride = 0;  ///< zero for a lone datagram, and for TCP
};

/// One worker's data path, in both directions:
///   device  -> Sender (route, split) -> Outlet (queue, pace, add repairs) -> Outbox (frame, seal) -> Transmitter
///   network -> Receiver (find the peer, open, replay) -> Delivery (unframe, repair, source check, merge) -> device
/// What is not data, or is rare, goes to the ControlSink.
/// Batches may be of any size and are changed in place. Nothing points into a batch after a call. Only on a bad line
/// are packets held back, and then until next_timeout(), which may change with any call.
class Forwarder {
public:
    /// All four must outlive the forwarder. It may be built on one thread and then used on another.
    Forwarder(Switchboard& switchboard, Transmitter& transmitter, DeviceWriter& device, ControlSink& control);
    ~Forwarder();

    /// Each packet is one read from the device, virtio-net header first.
    void from_device(std::span<const MutableBytes> packets, Instant now);
    void from_network(std::span<const Arrival> arrivals, Instant now);
    void handle_timeout(Instant now);
    [[nodiscard]] Instant next_timeout() const;

    /// Merging is off until this is called, and goes off again if the device refuses a merged packet.
    void set_merging(Merging merging);
    [[nodiscard]] Merging merging() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace vpn
