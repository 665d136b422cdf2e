#pragma once

#include <functional>
#include <memory>

#include "core/config/keys.hpp"
#include "core/doctor/facts.hpp"

namespace asio {
class io_context;
}

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// Adds what the host's firewalls, routes and resolver make of `facts.subject`. It sends no packet.
void inspect_host(doctor::Facts& facts);

/// Pings the far end of a connected tunnel, and puts a query to each of `facts.asked_name_servers`.
void probe_tunnel(doctor::Facts& facts, Instant deadline);

/// Tries the profile's remotes, by sockets from `host`, and notes the one that gets furthest.
void probe_remotes(doctor::Facts& facts, platform::Host& host, const std::shared_ptr<const Config>& config,
                   const Keys& keys, Instant deadline);

/// Runs the loop, and calls `tick` as a LineSurvey wants, until that returns false or the deadline has come.
void tick_until(asio::io_context& io, Instant deadline, const std::function<bool()>& tick);

}  // namespace vpn::app
