#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"

/// Policy rules. Functions that return an int return 0 or an errno.
namespace vpn::platform {

/// The kinds of rule that a tunnel makes up. What is zero or empty matches every packet.
struct RoutingRule {
    enum class Action : std::uint8_t { look_up, jump, other };

    Family family = Family::v4;
    std::uint32_t priority = 0;
    Action action = Action::look_up;  ///< `other` adds a rule that does nothing
    std::uint32_t target = 0;         ///< a table, or the priority to jump to
    std::uint32_t mark = 0;
    std::optional<IpAddress> from;
    std::optional<IpAddress> to;
    std::pair<std::uint16_t, std::uint16_t> to_ports;
    std::string input_device;
    std::optional<std::pair<Transport, std::uint16_t>> from_port;

    friend auto operator<=>(const RoutingRule&, const RoutingRule&) = default;
};

/// Anybody's rule, of which a RoutingRule is only the gist.
struct ListedRule : RoutingRule {
    bool has_our_tag = false;
    bool is_inverted = false;
    bool matches_all = false;
    bool takes_default_route = true;  ///< not under suppress_prefixlength
    Buffer body;                      ///< all that the kernel tells of it, but for its priority and tag
};

std::vector<ListedRule> list_rules();
/// Each goes behind those of the same priority.
[[nodiscard]] int add_rule(const RoutingRule& rule);
[[nodiscard]] int copy_rule(const ListedRule& rule, std::uint32_t priority);
/// Only if it has our tag.
int delete_rule(const ListedRule& rule);

}  // namespace vpn::platform
