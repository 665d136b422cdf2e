#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/address.hpp"
#include "crypto/secret.hpp"

namespace vpn::app {

/// Whether a client or a group may be called so. DEFAULT is taken in a client-config-dir.
bool is_site_name(std::string_view name);

/// A site's ccd/NAME. The lines that `vpn client` keeps end in a mark and come first, so that the administrator's own
/// lines, which stay as they are, override the group's.
struct ClientFile {
    std::string group;
    std::vector<Network> subnets;
    crypto::SecretText totp;  ///< in base32
    crypto::SecretText other_lines;

    /// Throws ConfigError, naming `path`, for a marked line that is damaged.
    static ClientFile parse(std::string_view raw, const std::string& path);
    [[nodiscard]] crypto::SecretText text() const;

    friend bool operator==(const ClientFile&, const ClientFile&) = default;
};

}  // namespace vpn::app
