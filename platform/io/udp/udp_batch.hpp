#pragma once

#include <cstring>

#include "platform/io/buffers.hpp"
#include "platform/socket_address.hpp"

namespace vpn::platform {

/// One datagram, or several that GRO joined.
struct UdpArrival {
    Endpoint from;
    IpAddress to;  ///< unspecified unless the socket learns local addresses
    MutableBytes data;
    std::size_t stride = 0;  ///< zero for a lone datagram
};

/// Room for what one thread receives at a time. Every slot must take 64 KiB, so it offers few while reads are large,
/// which keeps the work in the cache and the memory small, and many while they are small.
class UdpBatch {
public:
    static constexpr std::size_t max_slots = 64;

    [[nodiscard]] std::span<const UdpArrival> arrivals() const { return std::span{arrivals_}.first(count_); }
    /// Gives back the pages of all but the first slots. The arrivals are void afterwards.
    void shed_memory() { buffer_.discard_from(min_slots * slot_size); }

private:
    friend class UdpSocket;

    static constexpr std::size_t min_slots = 2;
    /// The odd cache lines keep small datagrams from all falling into the same cache sets.
    static constexpr std::size_t slot_size = 65536 + 3 * 64;
    static constexpr std::size_t wanted_bytes = 128 << 10;

    struct Slot {
        SocketAddress from;
        iovec buffer;
        alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(in6_pktinfo))> control;
    };

    /// Empties the batch and returns the messages for recvmmsg.
    std::span<mmsghdr> prepare();
    /// Takes in the first `count` of them, and returns how many had to be dropped as cut short.
    std::size_t complete(std::size_t count);

    PageBuffer buffer_{max_slots * slot_size};
    std::array<Slot, max_slots> slots_{};
    std::array<mmsghdr, max_slots> messages_{};
    std::array<UdpArrival, max_slots> arrivals_;
    std::size_t count_ = 0;
    std::size_t offered_ = min_slots;
    std::size_t to_reset_ = max_slots;
    std::size_t last_bytes_ = 0;
};

template <typename Value>
Value control_value(const cmsghdr& item) {
    Value value{};
    std::memcpy(&value, CMSG_DATA(&item), std::min(sizeof value, item.cmsg_len - CMSG_LEN(0)));
    return value;
}

}  // namespace vpn::platform
