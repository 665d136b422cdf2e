#pragma once

#include <span>

#include "core/base/bytes.hpp"

namespace vpn {

/// Each packet that is read from the device or written to it follows a virtio-net header of this size.
inline constexpr std::size_t vnet_header_size = 10;

/// One write to the device, as a scatter list whose first part starts with the virtio-net header.
struct DevicePacket {
    static constexpr std::size_t max_parts = 65;

    std::span<const Bytes> parts;
    std::size_t segments = 1;  ///< more than one if packets were merged
};

class DeviceWriter {
public:
    virtual ~DeviceWriter() = default;
    /// Writes the packets in order. If the device refuses a merged one as invalid, stops and returns its index: the
    /// caller then writes its segments singly and merges no more. Otherwise returns packets.size(), whatever was lost.
    virtual std::size_t write(std::span<const DevicePacket> packets) = 0;
};

/// What may be written to the device as one packet.
struct Merging {
    bool tcp = false;
    bool udp = false;
    bool acks = false;  ///< a flow's bare TCP acknowledgements, of which the last says it all

    friend bool operator==(const Merging&, const Merging&) = default;
};

}  // namespace vpn
