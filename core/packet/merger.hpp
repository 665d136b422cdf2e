#pragma once

#include <vector>

#include "core/packet/ip_packet.hpp"

namespace vpn {

/// Collects packets for the device, and joins the consecutive segments of a TCP or UDP flow into one write, which the
/// kernel can cut into the same packets again. Of a flow's consecutive bare acknowledgements it can write only the
/// last, which is what a receiver behind GRO would have sent. Each flow keeps its order.
/// Packets are neither copied nor changed, so they must stay where they are until flush().
class Merger {
public:
    explicit Merger(DeviceWriter& device);

    void set_merging(Merging merging) { merging_ = merging; }
    /// Off once the device has refused a merged packet.
    [[nodiscard]] Merging merging() const { return merging_; }

    void add(const IpPacket& packet);
    /// For what is never merged, such as an Ethernet frame.
    void add_whole(Bytes packet);
    void flush();

private:
    static constexpr std::size_t max_segments = 256;
    static constexpr std::size_t max_train = DevicePacket::max_parts - 1;
    /// A sender that grows its window by the acknowledgement, not by the byte, must still get some.
    static constexpr std::size_t max_acks = 16;
    static constexpr std::size_t trains_searched = 16;

    struct Segment {
        Bytes packet;
        std::size_t next = 0;  ///< in its train
    };
    /// Segments that will be written as one.
    struct Train {
        std::size_t first = 0;
        std::size_t last = 0;
        std::size_t length = 1;
        bool open = false;     ///< it may grow
        std::size_t acks = 0;  ///< how many bare acknowledgements its one packet stands for
        // The rest is set only for TCP and UDP.
        bool is_v4 = false;
        std::uint8_t protocol = 0;
        std::size_t headers_size = 0;
        std::size_t segment_size = 0;
        std::size_t total_size = 0;

        [[nodiscard]] std::size_t ip_header_size() const { return is_v4 ? ipv4::header_size : ipv6::header_size; }
    };
    using Headers = std::array<std::uint8_t, vnet_header_size + ipv6::header_size + tcp::max_header_size>;

    Train* latest_train_of(const IpPacket& packet);
    [[nodiscard]] bool continues(const Train& train, const IpPacket& packet) const;
    bool join(Train& train, const IpPacket& packet);
    bool supersede(Train& train, const IpPacket& ack);
    Train& start_train(Bytes packet);
    Bytes merged_headers(const Train& train, Headers& out) const;
    void queue_merged(const Train& train);
    void queue_singly(const Train& train);
    std::size_t write_trains(std::span<const Train> trains, bool merged);

    DeviceWriter& device_;
    Merging merging_;
    std::vector<Segment> segments_;
    std::vector<Train> trains_;
    std::size_t first_searched_ = 0;  ///< no packet may join a train before this one
    // What a flush hands to the device. Their room is reserved, as they point into each other.
    std::vector<Headers> headers_;
    std::vector<Bytes> parts_;
    std::vector<DevicePacket> writes_;
};

}  // namespace vpn
