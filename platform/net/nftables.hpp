#pragma once

#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "platform/fd.hpp"

/// As much of nftables as a tunnel needs, spoken over netlink: no library to load, and no text to inject into.
/// Every table is of the `inet` family. Functions that return an int return 0 or an errno.
namespace vpn::platform::nft {

/// One comparison. A Match is a few of them that belong together.
struct Test {
    enum class Source : std::uint8_t { meta, connection, network_header, transport_header };

    Source source = Source::meta;
    std::uint32_t place = 0;  ///< the meta or conntrack key, or the offset into the header
    Buffer value;
    Buffer mask;  ///< empty for all bits
    bool equal = true;

    friend bool operator==(const Test&, const Test&) = default;
};
using Match = std::vector<Test>;

Match input_device(int index);
Match output_device(int index);
Match input_group(std::uint32_t group, std::uint32_t mask = UINT32_MAX);
Match output_group(std::uint32_t group, std::uint32_t mask = UINT32_MAX);
Match mark(std::uint32_t value);
/// Of a packet that this host sends.
Match socket_owner(std::uint32_t user);
Match family(Family family);
/// Part of, or related to, a connection that has been answered or is being so.
Match known_connection();
Match source(const Network& network);
Match destination(const Network& network);
Match udp_ports(std::uint16_t from, std::uint16_t to);
Match destination_port(Transport transport, std::uint16_t port);
Match icmpv6_type(std::uint8_t type);
/// The opposite of a device, group or mark match.
Match other_than(Match match);

enum class Action : std::uint8_t { accept, drop, reset, masquerade };

struct Rule {
    std::vector<Match> matches;
    Action action = Action::accept;

    friend bool operator==(const Rule&, const Rule&) = default;
};

struct Chain {
    /// Also the chain's name. `postrouting` makes a NAT chain, and the others filters.
    /// `output` sees the device that was chosen first, and `leaving` the one that a new mark has led to.
    enum class Hook : std::uint8_t { prerouting, forward, output, leaving, postrouting };

    Hook hook = Hook::output;
    bool drop_by_default = false;
    std::vector<Rule> rules;

    friend bool operator==(const Chain&, const Chain&) = default;
};

/// In one transaction, so that no packet meets the host between the old table and the new.
[[nodiscard]] int replace_table(const std::string& name, const std::vector<Chain>& chains);
int delete_table(const std::string& name);
std::vector<std::string> list_tables();

/// Becomes readable whenever anybody changes the ruleset. Empty without privilege or nftables.
Fd watch_changes();
/// Drains such a watch.
bool reports_deleted_table(const Fd& watch);

}  // namespace vpn::platform::nft
