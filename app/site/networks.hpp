#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/error.hpp"

/// Networks as a site's commands take them, and as its files spell them. The checks throw ConfigError.
namespace vpn::app {

ConfigError bad_site_flag(std::string_view flag, std::string_view value, std::string_view problem,
                          std::string_view fix);
Network network_flag(std::string_view flag, const std::string& text);
/// Loopback, link-local and multicast ones, and the like.
void refuse_reserved(std::string_view flag, const Network& network);

inline bool overlap(const Network& a, const Network& b) {
    return a.contains(b.address) || b.contains(a.address);
}

/// A network behind a client.
struct Branch {
    std::string client;
    Network subnet;
};

/// The content of branches.conf.
std::string branches_text(const std::vector<Branch>& branches);

}  // namespace vpn::app
