#pragma once

#include <string>
#include <vector>

#include "core/base/host.hpp"

/// Talking to systemd-resolved. It sends a name to the link whose domain matches it best, and to all that match equally
/// well. So a link can keep another from having a name to itself, but not from being asked.
/// Domains are written as resolvectl does: with "~" unless they are searched too, and "~." for every name.
namespace vpn::platform {

/// It writes to this folder whenever a link's settings change.
inline constexpr const char* resolved_folder = "/run/systemd/resolve";

struct LinkDomain {
    std::string link;  ///< empty for the global settings
    std::string domain;
};

/// The domains that would draw names away from `own`: those at or below one of them, on a link that has a server and
/// is not a tunnel of ours.
std::vector<LinkDomain> find_rival_domains(const std::vector<std::string>& own);

// These throw if resolvectl fails.
std::vector<Endpoint> link_servers(const std::string& link);
void set_link_domains(int link, const std::vector<std::string>& domains);
/// The link does not inherit the host's DNSSEC and DNSOverTLS: they are what `choice` demands, or off.
void set_link_servers(int link, const DnsChoice& choice);

}  // namespace vpn::platform
