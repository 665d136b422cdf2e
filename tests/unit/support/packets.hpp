#pragma once

#include <random>
#include <string>

#include "core/base/address.hpp"
#include "core/packet/headers.hpp"

/// IP packets built and checked the slow, plain way, sharing no arithmetic with the code under test.
namespace vpn::test {

using Packets = std::vector<Buffer>;
using Random = std::minstd_rand;

Buffer random_payload(std::size_t size, unsigned seed = 0);
/// The folded sum of big-endian words.
std::uint16_t plain_sum(Bytes bytes);

struct PacketSpec {
    std::string source = "10.8.0.2";
    std::string destination = "10.8.0.1";
    std::uint8_t protocol = tcp::protocol;  ///< any but TCP and UDP gets no header of its own
    std::uint8_t traffic_class = 0;
    std::uint8_t ttl = 64;
    std::uint16_t id = 1;                          ///< on IPv6, the flow label
    std::uint16_t fragment = ipv4::dont_fragment;  ///< flags and offset
    Buffer ip_options;                             ///< on IPv6, the body of a destination options header
    std::uint16_t source_port = 40000;
    std::uint16_t destination_port = 5201;
    std::uint32_t sequence = 1000;
    std::uint32_t acknowledged = 2000;
    std::uint8_t flags = tcp::ack;
    std::uint16_t window = 500;
    Buffer tcp_options;
    Buffer payload;

    [[nodiscard]] bool is_v4() const { return source.find(':') == std::string::npos; }
    /// With finished checksums.
    [[nodiscard]] Buffer build() const;
    /// As the device gives it with offloads on: behind a virtio-net header, with only the seed in its checksum field.
    [[nodiscard]] Buffer offloaded(std::size_t segment_size = 0) const;
    /// The packets that the kernel would cut it into.
    [[nodiscard]] Packets segments(std::size_t segment_size) const;
};

/// A large TCP or UDP packet with random fields, on either family.
PacketSpec random_flow(Random& random);
PacketSpec syn_with_mss(std::uint16_t mss, bool v4 = true);
/// Of a packet that began as syn_with_mss(), with or without a link header.
std::uint16_t mss_of(Bytes packet);

/// As the device gives it with offloads off.
Buffer as_read(Bytes packet);
/// Runs the real splitter to the end.
Packets split_read(Buffer read, std::size_t largest_tcp = SIZE_MAX);

/// A device that cuts merged packets up again, as a router would.
class RecordingDevice : public DeviceWriter {
public:
    std::size_t write(std::span<const DevicePacket> batch) override;

    bool refuses_merged = false;
    Packets writes;   ///< each with its virtio-net header
    Packets packets;  ///< what they stand for
};

}  // namespace vpn::test
