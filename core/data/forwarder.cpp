#include "core/data/forwarder.hpp"

#include "core/data/flow/receiver.hpp"

namespace vpn {

struct Forwarder::Parts {
    Parts(Switchboard::Tables& shared, Transmitter& transmitter, DeviceWriter& device, ControlSink& control)
        : tables{shared},
          seat{tables.locks},
          merger{device},
          sender{tables, seat.strays, transmitter, control, alarms},
          delivery{tables, merger, sender, control, alarms},
          receiver{tables, seat.strays, delivery, control} {}

    Switchboard::Tables& tables;
    WorkerLocks::Member seat;
    Alarms alarms;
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
    parts_->delivery.flush();
}

void Forwarder::handle_timeout(Instant now) {
    while (next_timeout() <= now) {
        const auto lock = parts_->seat.lock();
        const auto found = parts_->tables.peers.find(parts_->alarms.take_next());
        if (found == parts_->tables.peers.end()) continue;
        Channel& channel = found->second.peer->channel();
        parts_->delivery.handle_timeout(channel, now);
        parts_->sender.tend(channel, now, false);
        parts_->sender.finish();
    }
    parts_->delivery.flush();
}

Instant Forwarder::next_timeout() const {
    return parts_->alarms.next();
}

void Forwarder::set_merging(Merging merging) {
    parts_->merger.set_merging(merging);
}

Merging Forwarder::merging() const {
    return parts_->merger.merging();
}

}  // namespace vpn
