#pragma once

#include <string_view>

namespace vpn {

std::string_view version();

}  // namespace vpn
