#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/time.hpp"
#include "core/data/replay_window.hpp"
#include "core/line/settings.hpp"
#include "core/packet/rewriting.hpp"

namespace vpn {

enum class WireFormat : std::uint8_t {
    static_key,  ///< no opcode, 8-byte packet ids
    tls,
};

/// How a payload says whether it is compressed.
enum class Framing : std::uint8_t {
    none,
    lzo_stub,  ///< comp-lzo no
    lzo,       ///< comp-lzo, compress lzo
    stub,      ///< compress, compress stub
    lz4,
    stub_v2,
    lz4_v2,
};

/// Whether this build can decompress LZO.
bool lzo_available();

/// A limit as `mssfix` and `fragment` state it. Zero is no limit.
struct SizeLimit {
    enum class Of : std::uint8_t {
        tunnel_packet,  ///< N
        outer_packet,   ///< N mtu: the outer IP and transport headers count too
        inner_packet,   ///< N fixed
    };
    std::size_t bytes = 0;
    Of of = Of::tunnel_packet;

    friend bool operator==(const SizeLimit&, const SizeLimit&) = default;
};

inline constexpr std::uint32_t no_peer_id = 0xffffff;

/// What two ends have agreed, or been configured, to do with data packets.
struct PeerOptions {
    WireFormat format = WireFormat::tls;
    std::string cipher = "AES-256-GCM";
    std::string digest = "SHA1";           ///< or "none"; AEAD ciphers ignore it
    std::optional<std::uint32_t> peer_id;  ///< send DATA_V2 with this id, and be found by it on a server
    bool epoch_format = false;             ///< only with an AEAD cipher
    UnixTime start_time = 0;               ///< the time in 8-byte packet ids: static keys, CFB and OFB

    Framing framing = Framing::none;
    bool compress = false;  ///< on send; it can reveal plaintext, so only under `allow-compression yes`
    SizeLimit fragment;
    SizeLimit mssfix;
    std::size_t mtu = 1500;  ///< of the device; bounds what decompression and reassembly may produce
    std::vector<NatRule> client_nat;

    std::uint32_t replay_window = ReplayWindow::max_size;
    bool may_float = false;     ///< follow authenticated UDP packets to a new address
    bool check_source = false;  ///< tun: drop packets whose source is not routed to this peer
    bool allow_recursive_routing = false;
    bool pass_tos = false;

    bool line_reports = false;  ///< the peer is `vpn`, and takes the messages of core/line
    LineSettings line;

    /// A key is reported worn after this much, both directions together. Zero is no limit, except that ciphers with
    /// 64-bit blocks then get 64 MiB. The limits of packet ids and of AES-GCM always apply.
    std::uint64_t rekey_bytes = 0;
    std::uint64_t rekey_packets = 0;
};

/// The largest inner packet that fits a tunnel packet of this size (the UDP payload), or 0 if none does.
/// Throws vpn::Error for an unknown cipher or digest.
std::size_t largest_inner_packet(const PeerOptions& options, std::size_t tunnel_packet_size);

}  // namespace vpn
