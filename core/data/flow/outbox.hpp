#pragma once

#include "core/data/flow/channel.hpp"
#include "core/data/framing/compression.hpp"

namespace vpn {

/// Gathers packets for one peer at a time, laid out as they will be sent, then seals them and sends them in runs.
/// A packet is written straight into its place:
///
///     outbox.address_to(channel, now);
///     fill(outbox.reserve(size));
///     outbox.commit(size);
///     outbox.release();
class Outbox {
public:
    /// The room that a packet can need beyond its own size.
    static constexpr std::size_t overhead = 256;

    /// Without a sink, a worn key goes unreported.
    Outbox(Transmitter& transmitter, ControlSink* control, std::size_t capacity);

    /// Takes the peer's send lock, after releasing any other peer.
    void address_to(Channel& channel, Instant now);
    /// Sends what is waiting, and lets the peer go.
    void release();

    /// Where to write the next packet, which may first cause a flush. Empty, and counted, if it can never fit.
    MutableBytes reserve(std::size_t size);
    /// `inner_size` is how much of it is an inner packet: none of a ping.
    void commit(std::size_t inner_size, std::uint8_t tos = 0);
    /// Reserves, copies and commits.
    void put(Bytes payload, std::size_t inner_size = 0, std::uint8_t tos = 0);
    void flush();
    void count(Drop reason) { channel_->sending.traffic.count(reason); }

    [[nodiscard]] const std::optional<Path>& path() const { return path_; }
    [[nodiscard]] std::size_t largest_tcp_packet() const { return largest_tcp_packet_; }
    [[nodiscard]] std::size_t waiting_bytes() const { return used_; }
    /// The bytes of all tunnel packets so far, sent or waiting.
    [[nodiscard]] std::uint64_t laid_out() const { return flushed_ + used_; }

private:
    static constexpr std::size_t max_parcels = 256;

    MutableBytes payload_room(std::size_t size);
    bool append(std::size_t payload_size);
    bool append_pieces(Bytes packet);
    void extend_runs(Bytes datagram);
    void transmit(const Path& path);

    Transmitter& transmitter_;
    ControlSink* control_;
    Buffer buffer_;
    std::vector<crypto::Parcel> parcels_;
    std::vector<Run> runs_;
    Compressor compressor_;
    Buffer being_cut_;
    std::uint64_t flushed_ = 0;

    // Of the peer in hand.
    Channel* channel_ = nullptr;
    std::unique_lock<std::mutex> lock_;
    Instant now_{};
    std::optional<Path> path_;
    std::array<std::uint8_t, data_v2_header_size> header_{};
    std::size_t prefix_size_ = 0;
    std::size_t largest_payload_ = 0;  ///< under `fragment`
    std::size_t largest_tcp_packet_ = SIZE_MAX;

    // Of what is waiting.
    MutableBytes reserved_;
    std::uint8_t tos_ = 0;  ///< of the packet being committed
    std::size_t used_ = 0;
    bool run_open_ = false;  ///< the last run has not ended in a short packet
    std::size_t inner_bytes_ = 0;
};

}  // namespace vpn
