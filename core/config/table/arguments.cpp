#include "core/config/table/arguments.hpp"

#include "core/base/format.hpp"
#include "core/config/syntax/tokenisers.hpp"

namespace vpn::options {

const std::string& filled_text(const Directive& line) {
    if (line.text(0).empty()) throw line.error("the argument is empty", "fill it in, or remove this");
    return line.text(0);
}

const std::string& text_or_default(Use use) {
    if (use.line.text(0).empty()) use.draft.note(use.line.name, "the argument is empty, so the default applies");
    return use.line.text(0);
}

std::string interface_name(const Directive& line) {
    constexpr std::size_t longest = 15;
    const std::string& name = line.text(0);
    if (name.empty() || name.size() > longest || !is_made_of(name, "-_.") || name[0] == '-' || name[0] == '.') {
        throw line.bad_value(0, "is not an interface name",
                             "use up to 15 letters, digits, dots, hyphens and underscores");
    }
    return name;
}

KeyDirection key_direction(const Directive& line, std::size_t index) {
    return line.choice<KeyDirection>(
        index, {{"0", KeyDirection::normal}, {"1", KeyDirection::inverse}, {"bidirectional", KeyDirection::none}});
}

ScriptCommand script_command(const Directive& line) {
    ScriptCommand command{line.where(), blaming(line.where(), [&] { return split_words(line.args.front()); })};
    if (command.words.empty() || command.words.front().empty())
        throw line.error("the command is empty", "name a program");
    return command;
}

InterfaceAddress ipv4_interface(const Directive& line) {
    const IpAddress local = line.address(0, Family::v4);
    const IpAddress second = line.address(1, Family::v4);
    if (local.is_unspecified()) throw line.bad_value(0, "cannot be an interface's address", "choose another");
    // No host has an address in 240.0.0.0/4, so this is a netmask, sound or not.
    if (second.octets[0] >= 240) return {{local, line.netmask(1)}, std::nullopt};
    if (second == local || second.is_unspecified()) {
        throw line.bad_value(1, "cannot be the peer's address", "give the other end's address, or a netmask");
    }
    return {Network::host(local), second};
}

InterfaceAddress ipv6_interface(const Directive& line) {
    constexpr int usual_prefix = 64;
    constexpr int shortest_prefix = 8;
    InterfaceAddress address{line.ipv6_network(0, usual_prefix), std::nullopt};
    if (address.local.address.is_unspecified() || address.local.prefix < shortest_prefix) {
        throw line.bad_value(0, "cannot be an interface's address", "write it like fd00:8::1/64");
    }
    if (line.has(1)) address.peer = line.ipv6_network(1, usual_prefix).address;
    return address;
}

Network ipv4_network(const Directive& line, std::size_t index) {
    auto network = Network::parse(line.text(index));
    if (!network || !network->address.is_v4()) {
        throw line.bad_value(index, "is not an IPv4 network", "write it like 10.8.0.0 255.255.255.0");
    }
    if (line.has(index + 1)) network->prefix = line.netmask(index + 1);
    refuse_host_bits(line, index, *network);
    return *network;
}

void refuse_host_bits(const Directive& line, std::size_t index, const Network& network) {
    if (network == network.base()) return;
    throw line.bad_value(index, fmt::format("is a host within its /{} network", network.prefix),
                         fmt::format("give the network's address, {}", network.base().address));
}

PoolConfig ipv6_pool_from(const IpAddress& first, int prefix) {
    constexpr std::int64_t most_addresses = 65536;
    const Network network{first, prefix};
    const IpAddress last = first.plus(most_addresses - 1);
    return {first, network.contains(last) ? last : network.last(), prefix};
}

}  // namespace vpn::options
