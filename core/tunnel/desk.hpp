#pragma once

#include <functional>

#include "core/base/events.hpp"
#include "core/tunnel/messages.hpp"

namespace vpn {

/// What to do with the answer to each task that is under way.
template <typename Answer>
class Awaited {
public:
    using Handler = std::function<void(const Answer&)>;

    void add(Ticket ticket, Handler handler) { handlers_.emplace(ticket, std::move(handler)); }
    /// Passes over the answer to an earlier Tunnel's task.
    void deliver(const Answer& answer) {
        if (const auto found = handlers_.extract(answer.ticket)) found.mapped()(answer);
    }

private:
    std::map<Ticket, Handler> handlers_;
};

/// Where the parts of a Tunnel work: the one live configuration, the time of the input in hand, and the way out.
/// A part throws an Error to end the tunnel.
struct Desk {
    std::shared_ptr<const Config> config;
    Memory memory;
    Machine& machine;
    Instant now;

    EventQueue<Effect> effects;
    Awaited<input::HostDone> host_changes;
    Awaited<input::Resolved> lookups;

    [[nodiscard]] const Keys& keys() const { return memory.keys.value(); }
    [[nodiscard]] UnixTime unix_now() const { return machine.unix_time(now); }
    Ticket new_ticket() { return ++memory.last_ticket; }

    static void require_success(const input::HostDone& done) {
        if (done.error) throw Error{*done.error};
    }

    void apply(std::vector<effect::HostChange> changes, Awaited<input::HostDone>::Handler done = require_success) {
        host_changes.add(new_ticket(), std::move(done));
        effects.push(effect::ApplyHost{memory.last_ticket, std::move(changes)});
    }

    void resolve(std::string name, Awaited<input::Resolved>::Handler done, bool around = false) {
        lookups.add(new_ticket(), std::move(done));
        effects.push(effect::Resolve{memory.last_ticket, std::move(name), around});
    }

    /// Whether the deadline has come, which switches it off.
    bool is_due(Instant& deadline) const { return now >= deadline && std::exchange(deadline, never) != never; }
};

/// A TunnelState, and why, if there is more to say.
struct Standing {
    TunnelState state = TunnelState::starting;
    std::string reason;

    friend bool operator==(const Standing&, const Standing&) = default;
};

}  // namespace vpn
