#pragma once

#include <string>
#include <vector>

#include "app/bench/bench.hpp"

namespace vpn::app::bench {

enum class Contender : std::uint8_t {
    none,
    classic,         ///< a static key, point to point
    forward_secret,  ///< the default of --secret
};
enum class Payload : std::uint8_t { random, text };
/// Where the traffic ends.
enum class Target : std::uint8_t { server, beyond_server, beyond_nat };

/// One row of the results.
struct Case {
    std::string group;
    std::string name;
    Contender tunnel = Contender::forward_secret;
    std::string flags;  ///< for both ends, separated by spaces
    Target target = Target::server;
    Payload payload = Payload::random;
    std::size_t message_size = 0;  ///< of each write and each request; zero for bulk writes and small requests
    unsigned link_mbit = 0;        ///< zero for a link with no limit
    bool competing_load = false;
};

/// The row that the sizing line is worked out from: what a tunnel with no flags does.
inline constexpr std::string_view default_case_name = "AES-256-GCM, UDP";

/// Throws Error if the options are out of range or select no row.
std::vector<Case> plan_cases(const BenchOptions& options);

}  // namespace vpn::app::bench
