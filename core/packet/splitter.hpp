#pragma once

#include "core/packet/checksum.hpp"
#include "core/packet/headers.hpp"

namespace vpn {

/// Turns one read from the device into the packets that it stands for, as a network card would: cut to size, with
/// their checksums finished. It gives them one at a time, since a read can hold thousands.
class Splitter {
public:
    /// `read` starts with the virtio-net header, and must outlive the splitter. TCP is cut so that no packet is
    /// larger than `largest_tcp`, whatever size its sender chose.
    Splitter(MutableBytes read, bool tap, std::size_t largest_tcp = SIZE_MAX);

    /// The size of the next packet, or 0 when none is left. A malformed read holds none.
    [[nodiscard]] std::size_t next_size() const {
        return rest_.empty() ? 0 : headers_.size() + std::min(segment_size_, rest_.size());
    }
    /// Writes next_size() bytes.
    void write_next(std::uint8_t* out);

private:
    enum class Job : std::uint8_t { copy, finish_checksum, split_tcp, split_udp };

    bool plan_whole(Bytes packet);
    bool plan_recut(MutableBytes packet, bool tap, std::size_t largest_tcp);
    bool plan_segments(MutableBytes packet, bool tap, std::size_t largest_tcp);
    void write_checksummed(Bytes packet, std::uint8_t* out) const;
    void patch_ip_header(std::uint8_t* header, std::size_t size) const;
    void patch_tcp_header(std::uint8_t* header, Sum sum) const;

    VnetHeader vnet_;
    Job job_ = Job::copy;
    Bytes headers_;  ///< repeated before each segment
    Bytes rest_;
    std::size_t segment_size_ = 0;
    std::size_t index_ = 0;
    std::size_t ip_start_ = 0;
    bool is_v4_ = false;
    // The sums of the fields that all segments share.
    Sum ip_sum_ = 0;
    Sum transport_sum_ = 0;
};

}  // namespace vpn
