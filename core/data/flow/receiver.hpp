#pragma once

#include "core/data/flow/delivery.hpp"
#include "core/data/forwarder.hpp"

namespace vpn {

/// One worker's way out of the tunnel, as far as trust: it finds whose packets these are, opens them a group at a
/// time, and acts on what that proves. Call it under the worker's lock.
class Receiver {
public:
    Receiver(Switchboard::Tables& tables, Traffic& strays, Delivery& delivery, ControlSink& control);

    /// The arrivals must stay where they are until the delivery is flushed.
    void from_network(std::span<const Arrival> arrivals, Instant now);

private:
    static constexpr std::size_t max_group = 64;

    /// Packets in a row that came the same way and claim the same peer and key.
    struct Group {
        const Path* path = nullptr;
        std::size_t header_size = 0;
        std::uint32_t peer_id = no_peer_id;
        KeyId key_id = 0;

        friend bool operator==(const Group&, const Group&) = default;
    };

    void take(const Path& path, MutableBytes packet);
    void open_group();
    [[nodiscard]] bool admits(const Channel& channel) const;
    void open_under(Channel& channel, DataKey& key);
    void refuse(Channel& channel, const crypto::Parcel& parcel, Verdict verdict);
    void heard_under(Channel& channel, DataKey& key);
    void follow(Channel& channel);
    void notify(Channel& channel, Notice::Kind kind, Bytes bytes = {});

    Switchboard::Tables& tables_;
    Traffic& strays_;
    Delivery& delivery_;
    ControlSink& control_;

    Instant now_{};
    Group group_;
    std::vector<crypto::Parcel> parcels_;
};

}  // namespace vpn
