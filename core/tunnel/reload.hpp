#pragma once

#include "core/tunnel/address_book.hpp"

namespace vpn {

class Logins;

/// Owns changes to the live Config. New files are read whole and checked before anything is touched:
///   Reread -> Reloaded -> keys, and each row of the option table -> refused, changed in place, or a restart
/// A listening TLS server takes `vpn reload` in place, if every directive that has changed is `live` or `new_clients`.
/// Any other end, and SIGHUP, restart: this Tunnel stops, and hands its Memory to the next.
class Reload {
public:
    enum class Cause : std::uint8_t { signal, order };

    struct Candidate {
        std::shared_ptr<const Config> config;
        Keys keys;
    };

    Reload(Desk& desk, AddressBook& book, Logins& logins) : desk_{desk}, book_{book}, logins_{logins} {}

    /// Asks for the files, or refuses.
    void begin(Cause cause);
    /// Returns what is to be put in place; answer with finish(). Nothing if it is refused, or a restart is planned.
    std::optional<Candidate> handle(const input::Reloaded& reloaded);
    void finish(const std::optional<Error>& error);

    [[nodiscard]] bool plans_restart() const { return next_.has_value(); }
    /// Behind the kill switch a new name resolves only while the old tunnel is up, so that is kept for a moment.
    [[nodiscard]] Instant restart_due() const { return !next_ ? never : book_.is_idle() ? Instant{} : restart_by_; }
    /// Once all has stopped.
    void restart();

private:
    void conclude(const std::optional<Error>& error);
    [[nodiscard]] Candidate examine(const Config& config) const;
    [[nodiscard]] bool is_in_place() const;

    Desk& desk_;
    AddressBook& book_;
    Logins& logins_;
    std::optional<Cause> cause_;  ///< of the one under way
    std::optional<Candidate> next_;
    Instant restart_by_{};
};

}  // namespace vpn
