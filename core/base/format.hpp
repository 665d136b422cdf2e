#pragma once

// fmt::format without fmt/format.h, which takes a second to compile. From fmt 11 on there is no lighter way to it.
// Include no other header of fmt's: in fmt 8 they must come before any use of this one, which unity builds break.
#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>
#endif

#include <algorithm>
#include <concepts>
#include <string>

namespace vpn {

struct IpAddress;
struct Network;
struct Endpoint;

template <typename T>
concept AddressLike = std::same_as<T, IpAddress> || std::same_as<T, Network> || std::same_as<T, Endpoint>;

}  // namespace vpn

template <vpn::AddressLike T>
struct fmt::formatter<T> {
    static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
    static auto format(const T& value, fmt::format_context& context) {
        // Not format_to, whose name clang 14 mangles differently from the GCC that built Debian's fmt.
        return std::ranges::copy(value.to_string(), context.out()).out;
    }
};
