#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "core/base/address.hpp"
#include "core/base/time.hpp"

namespace vpn::platform {

/// The largest IP packet that the kernel believes will get from this socket to the destination, or 0 if it cannot
/// tell. It is what IP_MTU would say, had the socket been connected.
std::size_t path_mtu(int socket, const IpAddress& destination);

struct SegmentLimit {
    std::size_t largest_segment = 0;  ///< zero if the route takes no GSO at all
    std::size_t path_mtu = 0;         ///< zero if it is not known
};

/// The destinations for which the kernel has refused a GSO send. GSO never fragments, so larger datagrams must go one
/// by one. Limits expire, because routes change. Any thread may call any method.
class SegmentLimits {
public:
    static constexpr Duration lifetime = 60s;
    static constexpr std::size_t capacity = 16384;

    /// Takes no lock, so that the usual send costs neither that nor a look at the clock.
    [[nodiscard]] bool empty() const { return empty_.load(std::memory_order_relaxed); }
    [[nodiscard]] std::optional<SegmentLimit> find(const IpAddress& destination, Instant now);
    void set(const IpAddress& destination, const SegmentLimit& limit, Instant now);

private:
    std::mutex mutex_;
    std::map<IpAddress, SegmentLimit> limits_;
    Instant expiry_{};  ///< of all together: learning one again costs a single refused send
    std::atomic<bool> empty_ = true;
};

}  // namespace vpn::platform
