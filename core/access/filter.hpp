#pragma once

#include <array>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/access/packet_facts.hpp"
#include "core/access/rule.hpp"
#include "core/base/time.hpp"

namespace vpn {

/// Holds one client to its `allow` rules. Nothing on the way to the client is stopped, but it is watched, so that the
/// client can answer. A packet from the client passes if it
///   is for somewhere that a rule names,
///   or belongs to a flow that the far end started,
///   or is an ICMP error about a flow of either kind,
///   or is a later fragment of one of those.
/// The rules are read once for each flow, and again when they change, so their number does not slow a transfer.
/// Thread-safe; no other lock is taken under its own.
class AccessFilter {
public:
    /// Flows that the new rules do not allow end at once, unless the far end started them.
    void set_rules(std::span<const AccessRule> rules);
    [[nodiscard]] bool passes_from_client(Bytes packet, Instant now);
    void note_to_client(Bytes packet, Instant now);

private:
    /// A flow is remembered until at least this many others have had a packet since its last.
    static constexpr std::size_t flows_per_generation = 4096;
    /// Of any but TCP, which may be silent for days.
    static constexpr Duration longest_silence = 3min;

    struct Rule {
        AccessRule given;
        AddressBits first;
        AddressBits last;
    };
    struct Flow {
        std::optional<bool> is_allowed;  ///< by the rules, once they have been read
        bool is_invited = false;         ///< the far end started it
        Instant last_seen{};
    };
    struct Hash {
        std::size_t operator()(const FlowKey& key) const;
    };
    using Flows = std::unordered_map<FlowKey, Flow, Hash>;

    bool passes(const PacketFacts& packet, Instant now);
    bool is_about_open_flow(const PacketFacts& error, Instant now);
    [[nodiscard]] bool rules_allow(const FlowKey& key) const;
    bool is_allowed(const FlowKey& key, Flow& flow) const;
    Flow* find(const FlowKey& key, Instant now);
    Flow& remember(const FlowKey& key, const Flow& flow);

    std::mutex mutex_;
    std::vector<Rule> rules_;
    Flows recent_;
    Flows older_;                          ///< dropped whole when `recent_` is full
    Flows::value_type* latest_ = nullptr;  ///< in `recent_`
    /// The last datagrams whose first fragment passed, each with its id in place of the ports.
    std::array<FlowKey, 16> fragmented_{};
    std::size_t next_fragmented_ = 0;
};

}  // namespace vpn
