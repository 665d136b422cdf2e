#pragma once

#include <string>

#include "core/config/config.hpp"
#include "core/config/syntax/directive.hpp"
#include "core/config/table/table.hpp"

/// Kinds of argument that directives of several subjects share. All throw ConfigError.
namespace vpn::options {

/// For a directive whose guard an empty argument, as from a shell's unset variable, would switch off.
const std::string& filled_text(const Directive& line);
/// For one that is safe with its default, which an empty argument leaves it at. That gets a note.
const std::string& text_or_default(Use use);
std::string interface_name(const Directive& line);
KeyDirection key_direction(const Directive& line, std::size_t index);
ScriptCommand script_command(const Directive& line);
/// ADDRESS NETMASK|PEER, told apart by their look, so that it does not matter where `topology` stands.
InterfaceAddress ipv4_interface(const Directive& line);
/// ADDRESS[/BITS] [PEER]
InterfaceAddress ipv6_interface(const Directive& line);
/// NETWORK [NETMASK] or NETWORK/BITS. With neither it is one host. Refuses host bits.
Network ipv4_network(const Directive& line, std::size_t index);
void refuse_host_bits(const Directive& line, std::size_t index, const Network& network);
/// The pool from this address to the end of its network, but of no more than 65536 addresses.
PoolConfig ipv6_pool_from(const IpAddress& first, int prefix);

}  // namespace vpn::options
