#pragma once

#include <array>

#include "core/base/bytes.hpp"
#include "core/base/time.hpp"
#include "core/control/opcode.hpp"
#include "core/data/path.hpp"

namespace vpn {

/// Names a peer. Never reused and never zero, so a notice that outlives its peer finds nobody.
using PeerHandle = std::uint64_t;

/// Something rare that a worker saw and the control plane should know. A notice may be lost on the way: those that
/// call for action (moved, key_worn) come again each second while packets flow and the cause lasts.
struct Notice {
    enum class Kind : std::uint8_t {
        /// The first authentic packet under `key_id`.
        first_packet,
        /// `bytes` is an OCC message from its type byte on.
        occ_message,
        /// A fresh, authentic packet came by `path`. Sends go there already, unless another peer holds it.
        /// Answer with Switchboard::move_peer.
        moved,
        /// `key_id` is near one of its limits: renegotiate.
        key_worn,
        /// `bytes` came by `path` and did not authenticate. At most one a second for each peer.
        /// Bytes that failed an HMAC are as they came; an AEAD cipher has scrambled its ciphertext.
        undecryptable,
        /// `bytes` starts an authentic payload that makes no sense with our compression or fragment options.
        /// At most one a second for each peer, as are the next three.
        framing_mismatch,
        /// `bytes` is an inner source address that is not the peer's.
        spoofed_source,
        /// `bytes` is an inner destination that the peer's access rules refused.
        denied,
        /// A packet for the peer's own endpoint, `path`, came out of the device.
        routing_loop,
        /// An authentic packet under a static key was refused as a replay. At most one a second.
        stale,
        /// TCP that can be clamped went out over UDP. At most one in each `tcp_notice_interval`.
        tcp_flowing,
        /// tap: `bytes` is a MAC address first seen behind this peer.
        mac_learnt,
    };

    PeerHandle peer = 0;
    Kind kind = Kind::first_packet;
    KeyId key_id = 0;
    Path path;
    Buffer bytes;
};

inline constexpr Duration tcp_notice_interval = 5s;

/// Takes from a worker what is not its business. The worker holds locks during these calls, so an implementation
/// queues what it is given, and calls neither a Peer nor the Switchboard.
class ControlSink {
public:
    virtual ~ControlSink() = default;
    /// Any TLS-mode packet whose opcode is not a data opcode. The bytes are valid only during the call.
    virtual void control_packet(const Path& path, Bytes packet) = 0;
    virtual void notice(Notice notice) = 0;
};

// Payloads that stand in for an IP packet and never reach the device.

inline constexpr std::array<std::uint8_t, 16> ping_message{0x2a, 0x18, 0x7b, 0xf3, 0x64, 0x1e, 0xb4, 0xcb,
                                                           0x07, 0xed, 0x2d, 0x0a, 0x98, 0x1f, 0xc7, 0x48};
inline constexpr std::array<std::uint8_t, 16> occ_magic{0x28, 0x7f, 0x34, 0x6b, 0xd4, 0xef, 0x7a, 0x81,
                                                        0x2d, 0x56, 0xb8, 0xd3, 0xaf, 0xc5, 0x45, 0x9c};

enum class OccType : std::uint8_t { options_request = 0, options_reply = 1, exit = 6 };

inline Buffer occ_message(OccType type, Bytes body = {}) {
    Buffer message;
    Writer{message}.bytes(occ_magic).u8(static_cast<std::uint8_t>(type)).bytes(body);
    return message;
}

inline bool is_ping(Bytes payload) {
    return std::equal(payload.begin(), payload.end(), ping_message.begin(), ping_message.end());
}
inline bool is_occ(Bytes payload) {
    return payload.size() > occ_magic.size() && payload[0] == occ_magic[0] &&
           std::equal(occ_magic.begin(), occ_magic.end(), payload.begin());
}

}  // namespace vpn
