#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "core/access/filter.hpp"
#include "core/base/time.hpp"
#include "core/data/framing/compression.hpp"
#include "core/data/framing/fragments.hpp"
#include "core/data/keys/data_key.hpp"
#include "core/data/path.hpp"
#include "core/data/peer.hpp"
#include "core/line/blocks.hpp"
#include "core/line/flow_queue.hpp"
#include "core/line/line.hpp"
#include "core/packet/icmp_errors.hpp"

namespace vpn {

/// Where a peer is, and what the way there can carry. Thread-safe; no other lock is ever taken under its own.
class Whereabouts {
public:
    [[nodiscard]] std::optional<Path> path() const;
    /// The control plane's word.
    void set_path(const std::optional<Path>& path);

    /// The way back for a packet that came by `arrival`, unless that is the path already and the control plane knows.
    [[nodiscard]] std::optional<Path> news_from(const Path& arrival) const;
    /// Sends by this path until the control plane has its say. Returns whether that is a change.
    bool follow(const Path& path);

    /// The least of the MTU that was set and one that was learnt lately; 0 if there is neither.
    [[nodiscard]] std::size_t mtu(Instant now) const;
    void set_mtu(std::size_t mtu);
    /// Returns as much of it as is believed.
    std::size_t learn_mtu(std::size_t mtu, Instant now);

private:
    /// As long as Linux remembers one.
    static constexpr Duration mtu_lifetime = 10min;

    void change_path(const std::optional<Path>& path);

    mutable std::mutex mutex_;
    std::optional<Path> path_;
    bool confirmed_ = true;
    std::size_t given_mtu_ = 0;
    std::size_t learnt_mtu_ = 0;
    Instant learnt_until_{};
};

struct DataKey {
    DataKey(KeyId key_id, const KeyPolicy& policy, crypto::KeySlot send, crypto::KeySlot receive)
        : id{key_id}, sealing{policy, send}, opening{policy, receive} {}

    const KeyId id;
    SealingKey sealing;  ///< under the send lock
    // Under the receive lock:
    OpeningKey opening;
    bool heard = false;
    std::uint32_t matched_epoch = 1;
};

/// A peer as the workers see it.
/// A thread that needs both locks takes the receive lock first, and none holds two peers' locks of one kind.
struct Peer::Channel {
    Channel(PeerHandle peer, PeerOptions peer_options);

    /// Under either lock.
    [[nodiscard]] DataKey* find_key(KeyId key_id) const;
    /// Whether the key has no successor yet, and one half of it is `worn` or the two have carried their quota.
    [[nodiscard]] bool should_replace(const DataKey& key, bool worn) const;

    /// The largest payload within a limit and the path's MTU.
    [[nodiscard]] std::size_t largest_payload(SizeLimit limit, const Path& path, Instant now) const;
    /// The largest inner packet within a limit, whatever the path's MTU.
    [[nodiscard]] std::size_t inner_size(SizeLimit limit, const Path& path) const;
    /// The largest inner packet within the path's MTU; SIZE_MAX if that is unknown or `mssfix` is off.
    [[nodiscard]] std::size_t largest_tcp_packet(const Path& path, Instant now) const;
    /// Applies `client-nat` and `mssfix`.
    void adjust(const IpPacket& packet, Heading heading, bool tap, Instant now) const;

    /// Gives the notice, with this peer's handle and `bytes`, unless `per_second` of its kind have been this second.
    void notify(ControlSink& control, Notice notice, Instant now, Bytes bytes = {}, unsigned per_second = 1);

    const PeerHandle handle;
    const PeerOptions options;
    const KeyPolicy policy;
    const Envelope envelope;
    /// What decompression and reassembly may produce.
    const std::size_t largest_packet;

    Whereabouts whereabouts;
    line::Line line;
    std::atomic<Instant> unanswered_since{never};
    /// The newer first. They change under both locks.
    std::array<std::unique_ptr<DataKey>, 2> keys;
    /// Null if the peer may start anything. It too changes under both locks.
    std::unique_ptr<AccessFilter> filter;

    struct Side {
        mutable std::mutex lock;
        Traffic traffic;
        RateMeter rate;
        Instant last_packet{};
        Instant last_traffic{};
        Instant alarm = never;  ///< when some worker will next look at this side
        std::size_t held = 0;   ///< by its queue or repairer, as last counted
    };
    /// The lock is held from numbering to sending, since stock peers bear only 64 packets of reordering.
    struct Sending : Side {
        DataKey* key = nullptr;
        std::uint8_t next_fragment_number = 0;
        RecentFlows flows;
        std::size_t widest_clamp = 0;  ///< the largest inner packet that a flow may have agreed on
        Instant next_tcp_notice{};
        line::FlowQueue queue;
        /// When the line will have carried all that has been sent at a pace.
        std::chrono::time_point<BootClock, std::chrono::nanoseconds> free_at{};
        line::BlockWriter blocks;
    } sending;
    Side receiving;
    // Under the receive lock:
    Reassembler reassembler;
    line::BlockReader repairer;

private:
    struct Allowance {
        Instant until{};
        unsigned used = 0;
    };
    std::mutex allowances_lock_;
    std::array<Allowance, static_cast<std::size_t>(Notice::Kind::mac_learnt) + 1> allowances_;
};

using Channel = Peer::Channel;

}  // namespace vpn
