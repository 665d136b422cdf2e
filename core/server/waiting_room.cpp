#include "core/server/waiting_room.hpp"

namespace vpn {

WaitingRoom::Decision WaitingRoom::make_room(const IpAddress& sender, Instant now) const {
    const auto own = by_sender_.find(sender);
    const bool over_share = own != by_sender_.end() && own->second.size() >= limits_.per_sender;
    if (!over_share && seats_.size() < limits_.total) return {true};
    const Id candidate = over_share ? *own->second.begin() : seats_.begin()->first;
    if (now < seats_.at(candidate).since + limits_.protection) return {false};
    return {true, candidate};
}

void WaitingRoom::add(Id id, const IpAddress& sender, Instant now) {
    if (seats_.emplace(id, Seat{sender, now}).second) by_sender_[sender].insert(id);
}

void WaitingRoom::remove(Id id) {
    const auto seat = seats_.extract(id);
    if (seat.empty()) return;
    const auto own = by_sender_.find(seat.mapped().sender);
    own->second.erase(id);
    if (own->second.empty()) by_sender_.erase(own);
}

std::optional<std::pair<WaitingRoom::Id, Instant>> WaitingRoom::oldest() const {
    if (seats_.empty()) return std::nullopt;
    return std::pair{seats_.begin()->first, seats_.begin()->second.since};
}

}  // namespace vpn
