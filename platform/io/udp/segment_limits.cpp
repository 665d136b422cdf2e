#include "platform/io/udp/segment_limits.hpp"

namespace vpn::platform {

std::optional<SegmentLimit> SegmentLimits::find(const IpAddress& destination, Instant now) {
    const std::lock_guard lock{mutex_};
    if (now >= expiry_) {
        limits_.clear();
        empty_ = true;
    }
    const auto found = limits_.find(destination);
    return found == limits_.end() ? std::nullopt : std::optional{found->second};
}

void SegmentLimits::set(const IpAddress& destination, const SegmentLimit& limit, Instant now) {
    const std::lock_guard lock{mutex_};
    if (limits_.size() >= capacity) limits_.clear();
    if (limits_.empty()) expiry_ = now + lifetime;
    limits_[destination] = limit;
    empty_ = false;
}

}  // namespace vpn::platform
