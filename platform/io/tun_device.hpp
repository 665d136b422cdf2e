#pragma once

#include <atomic>
#include <vector>

#include "platform/fd.hpp"
#include "platform/io/buffers.hpp"
#include "platform/io/kernel.hpp"

namespace vpn::platform {

/// Room for what one thread reads from a device at a time.
class TunBatch {
public:
    /// Each with its virtio-net header.
    [[nodiscard]] std::span<const MutableBytes> packets() const { return std::span{packets_}.first(count_); }

private:
    friend class TunDevice;

    /// A read into less is cut short without an error. The margin is for the virtio-net and Ethernet headers.
    static constexpr std::size_t largest_read = 65536 + 64;
    /// Reading stops here, at two large packets, so that they are sealed while they are still in the cache.
    static constexpr std::size_t enough_bytes = 96 << 10;

    PageBuffer buffer_{enough_bytes + largest_read};
    std::array<MutableBytes, 64> packets_;
    std::size_t count_ = 0;
};

/// The open queues of a TUN or TAP device. Any thread may read or write any queue.
class TunDevice {
public:
    static constexpr std::size_t max_parts = 65;

    enum class Read : std::uint8_t { drained, batch_full, device_gone };
    enum class Written : std::uint8_t { done, invalid, lost };

    /// Switches on as many of the allowed offloads as the kernel has.
    TunDevice(std::vector<Fd> queues, const Offloads& allowed, Kernel& kernel = Kernel::real());
    /// Switches them off again: a persistent device would keep them, and break the next program to open it.
    ~TunDevice();

    [[nodiscard]] std::size_t queue_count() const { return queues_.size(); }
    [[nodiscard]] int descriptor(std::size_t queue) const { return queues_[queue].get(); }
    /// Only checksum, tso and uso can be set.
    [[nodiscard]] const Offloads& offloads() const { return offloads_; }

    /// Replaces the batch's packets, which are worth forwarding whatever the result.
    Read read(std::size_t queue, TunBatch& batch);
    /// Writes one packet, given in at most `max_parts` pieces.
    Written write(std::size_t queue, std::span<const Bytes> parts);
    /// True the first time only, whichever thread asks.
    bool note_merge_refused() { return !merge_refused_.exchange(true); }

private:
    std::vector<Fd> queues_;
    Kernel& kernel_;
    Offloads offloads_ = Offloads::none();
    std::atomic<bool> merge_refused_ = false;
    FirstFailure first_read_failure_;
    FirstFailure first_write_failure_;
};

}  // namespace vpn::platform
