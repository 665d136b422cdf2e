#pragma once

#include <cstdint>
#include <optional>

namespace vpn::app {

/// From management-client-user and management-client-group: who may use a Unix management socket.
struct ManagementCallers {
    std::optional<std::uint32_t> uid;
    std::optional<std::uint32_t> gid;
};

}  // namespace vpn::app
