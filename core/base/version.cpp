#include "core/base/version.hpp"

namespace vpn {

std::string_view version() {
    return VPN_VERSION;
}

}  // namespace vpn
