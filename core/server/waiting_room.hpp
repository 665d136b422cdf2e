#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/base/address.hpp"
#include "core/base/time.hpp"

namespace vpn {

/// Bounds what is held for those who have not authenticated, in all and for each sender, so that one sender cannot
/// crowd out the rest. Ids must rise with time.
class WaitingRoom {
public:
    using Id = std::uint64_t;

    struct Limits {
        std::size_t total;
        std::size_t per_sender;
        Duration protection;  ///< nobody is put out sooner, or in a rush no handshake would ever finish
    };
    struct Decision {
        bool admitted;
        std::optional<Id> evict;  ///< the caller removes this one
    };

    explicit WaitingRoom(const Limits& limits) : limits_{limits} {}

    [[nodiscard]] Decision make_room(const IpAddress& sender, Instant now) const;
    void add(Id id, const IpAddress& sender, Instant now);
    /// An unknown id is passed over.
    void remove(Id id);

    [[nodiscard]] bool contains(Id id) const { return seats_.contains(id); }
    /// Who has waited longest, and since when.
    [[nodiscard]] std::optional<std::pair<Id, Instant>> oldest() const;

private:
    struct Seat {
        IpAddress sender;
        Instant since;
    };

    Limits limits_;
    std::map<Id, Seat> seats_;
    std::map<IpAddress, std::set<Id>> by_sender_;
};

}  // namespace vpn
