#include "core/data/forwarder.hpp"

#include "core/data/flow/receiver.hpp"

namespace vpn {

struct Forwarder::Parts {
    Parts(Switchboard::Tables& tables, Transmitter& transmitter, DeviceWriter& device, ControlSink& control)
        : seat{tables.locks},
          merger{device},
          sender{tables, seat.strays, transmitter, control},
          delivery{tables, merger, sender, control},
          receiver{tables, seat.strays, delivery, control} {}

    WorkerLocks::Member seat;
    Merger merger;
    Sender sender;
    Delivery delivery;
    Receiver receiver;
};

Forwarder::Forwarder(Switchboard& switchboard, Transmitter& transmitter, DeviceWriter& device, ControlSink& control)
    : parts_{std::make_unique<Parts>(switchboard.tables(), transmitter, device, control)} {}

Forwarder::~Forwarder() = default;

void Forwarder::from_device(std::span<const MutableBytes> packets, Instant now) {
    const auto lock = parts_->seat.lock();
    parts_->sender.from_device(packets, now);
}

void Forwarder::from_network(std::span<const Arrival> arrivals, Instant now) {
    {
        const auto lock = parts_->seat.lock();
        parts_->receiver.from_network(arrivals, now);
    }
    parts_->merger.flush();
}

void Forwarder::set_merging(Merging merging) {
    parts_->merger.set_merging(merging);
}

Merging Forwarder::merging() const {
    return parts_->merger.merging();
}

}  // namespace vpn
