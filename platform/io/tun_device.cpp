#include "platform/io/tun_device.hpp"

#include <linux/if_tun.h>

#include <cerrno>

#include "core/base/log.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

// TUN_F_TSO_ECN stays off, so that the kernel itself splits the packets whose CWR bit needs care.
constexpr unsigned tun_tso_flags = TUN_F_TSO4 | TUN_F_TSO6;
// TUN_F_USO4 and TUN_F_USO6, which headers before Linux 6.2 lack. They are accepted only together.
constexpr unsigned tun_uso_flags = 0x20 | 0x40;

unsigned tun_offload_flags(const Offloads& offloads) {
    return (offloads.checksum ? TUN_F_CSUM : 0U) | (offloads.tso ? tun_tso_flags : 0U) |
           (offloads.uso ? tun_uso_flags : 0U);
}

}  // namespace

TunDevice::TunDevice(std::vector<Fd> queues, const Offloads& allowed, Kernel& kernel)
    : queues_{std::move(queues)}, kernel_{kernel} {
    offloads_.checksum = allowed.checksum;
    offloads_.tso = allowed.checksum && allowed.tso;
    offloads_.uso = allowed.checksum && allowed.uso;
    // One unknown bit fails the whole call, so give up the newest offload first.
    for (bool* newest : {&offloads_.uso, &offloads_.tso, &offloads_.checksum}) {
        if (kernel_.set_tun_offloads(descriptor(0), tun_offload_flags(offloads_)) == 0) break;
        *newest = false;
    }
}

TunDevice::~TunDevice() {
    kernel_.set_tun_offloads(descriptor(0), 0);
}

TunDevice::Read TunDevice::read(std::size_t queue, TunBatch& batch) {
    constexpr std::size_t cache_line = 64;
    batch.count_ = 0;
    std::size_t used = 0;
    while (used < TunBatch::enough_bytes && batch.count_ < batch.packets_.size()) {
        const MutableBytes room = batch.buffer_.bytes().subspan(used, TunBatch::largest_read);
        const long result = kernel_.read(descriptor(queue), room);
        if (result == -EBADFD) return Read::device_gone;
        if (result <= 0) {
            const auto error = static_cast<int>(-result);
            if (error != EAGAIN && first_read_failure_(error)) {
                log::warning("a packet was lost reading the device: {}", describe_errno(error));
            }
            return Read::drained;
        }
        const std::size_t size = std::min(static_cast<std::size_t>(result), room.size());
        batch.packets_[batch.count_++] = room.first(size);
        used += (size + cache_line - 1) / cache_line * cache_line;
    }
    return Read::batch_full;
}

TunDevice::Written TunDevice::write(std::size_t queue, std::span<const Bytes> parts) {
    std::array<iovec, max_parts> storage;
    const std::span<iovec> pieces = std::span{storage}.first(parts.size());
    std::transform(parts.begin(), parts.end(), pieces.begin(), to_iovec);
    const long result = kernel_.write(descriptor(queue), pieces);
    if (result >= 0) return Written::done;

    const auto error = static_cast<int>(-result);
    if (first_write_failure_(error)) {
        // EIO and EBADFD are the device being down and deleted, which are told of elsewhere.
        log::detail("the device refused a packet: {}", error == EIO ? "it is down" : describe_errno(error));
    }
    return error == EINVAL ? Written::invalid : Written::lost;
}

}  // namespace vpn::platform
