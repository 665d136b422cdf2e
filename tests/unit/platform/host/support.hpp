#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>

#include "core/base/address.hpp"
#include "core/base/error.hpp"

namespace vpn::test {

inline Network net(std::string_view text) {
    return Network::parse(text).value();  // NOLINT(bugprone-unchecked-optional-access)
}
inline IpAddress ip(std::string_view text) {
    return net(text).address;
}

/// Whether `action` throws an Error that says `words`.
inline bool fails_with(std::string_view words, const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        if (std::string_view{error.what()}.find(words) != std::string_view::npos) return true;
        MESSAGE(std::string{error.what()});
    }
    return false;
}

}  // namespace vpn::test
