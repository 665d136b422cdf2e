#include "platform/io/udp/udp_batch.hpp"

#include <netinet/udp.h>

namespace vpn::platform {
namespace {

void read_udp_control(msghdr& message, UdpArrival& arrival) {
    for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr; item = CMSG_NXTHDR(&message, item)) {
        if (item->cmsg_level == SOL_UDP && item->cmsg_type == UDP_GRO) {
            arrival.stride = static_cast<std::size_t>(control_value<int>(*item));
        } else if (item->cmsg_level == SOL_IP && item->cmsg_type == IP_PKTINFO) {
            store32(arrival.to.octets.data(), ntohl(control_value<in_pktinfo>(*item).ipi_spec_dst.s_addr));
        } else if (item->cmsg_level == SOL_IPV6 && item->cmsg_type == IPV6_PKTINFO) {
            arrival.to = from_in6_addr(control_value<in6_pktinfo>(*item).ipi6_addr);
        }
    }
}

}  // namespace

std::span<mmsghdr> UdpBatch::prepare() {
    // Large reads caught us offering many slots, which will not be needed at that size again.
    if (std::exchange(last_bytes_, 0) > 4 * wanted_bytes) shed_memory();

    for (std::size_t i = 0; i < to_reset_; ++i) {
        Slot& slot = slots_[i];
        slot.buffer = {buffer_.bytes().data() + i * slot_size, slot_size};
        messages_[i].msg_hdr = {.msg_name = slot.from.get(),
                                .msg_namelen = sizeof(sockaddr_in6),
                                .msg_iov = &slot.buffer,
                                .msg_iovlen = 1,
                                .msg_control = slot.control.data(),
                                .msg_controllen = sizeof slot.control};
    }
    to_reset_ = count_ = 0;
    return std::span{messages_}.first(offered_);
}

std::size_t UdpBatch::complete(std::size_t count) {
    to_reset_ = count;
    for (std::size_t i = 0; i < count; ++i) {
        mmsghdr& message = messages_[i];
        last_bytes_ += message.msg_len;
        // Without its control data, a joined run would pass for one huge datagram.
        if ((message.msg_hdr.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) continue;
        UdpArrival& arrival = arrivals_[count_++];
        arrival = {.from = slots_[i].from.endpoint(), .data = buffer_.bytes().subspan(i * slot_size, message.msg_len)};
        read_udp_control(message.msg_hdr, arrival);
    }
    const std::size_t fitting = wanted_bytes * count / std::max<std::size_t>(last_bytes_, 1);
    offered_ = std::clamp(std::min(fitting, count == offered_ ? 2 * offered_ : offered_), min_slots, max_slots);
    return count - count_;
}

}  // namespace vpn::platform
