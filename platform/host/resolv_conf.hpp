#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/base/host.hpp"

/// Editing resolv.conf. The file is its own undo record: each tunnel adds a marked block at the top, and whatever the
/// newest block overrides is commented out with a mark. So the edit can be undone after a reboot and in any order,
/// and a file that somebody else has rewritten is left as they wrote it.
namespace vpn::platform {

/// The C library ignores any more.
inline constexpr std::size_t most_servers_asked = 3;

/// `nameserver` and `search` lines for these settings alone.
std::string resolver_lines(const DnsSettings& settings);

/// Each once, with port 53.
std::vector<Endpoint> name_servers_in(std::string_view text);
bool is_local_stub(const Endpoint& server);
/// Whether the text has a `nameserver` line for anything but the loopback.
bool names_remote_server(std::string_view text);

/// Makes the text at least that long, with a comment that the functions below remove.
std::string pad_resolver_file(std::string text, std::size_t size);

/// Replaces any earlier block of that owner. The host's search domains stay, and with split domains its servers too,
/// behind at most two of ours.
std::string add_resolver_block(std::string_view text, const std::string& owner, const DnsSettings& settings);
/// With the last block gone, the file is as it was, byte for byte.
std::string remove_resolver_blocks(std::string_view text,
                                   const std::function<bool(const std::string& owner)>& unwanted);

}  // namespace vpn::platform
