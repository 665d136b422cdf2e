#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "tests/unit/support/config_files.hpp"

namespace vpn::test {

/// Four lines each.
inline const std::string client_lines = "client\nremote vpn.example\nca keys/ca\nauth-user-pass\n";
inline const std::string server_lines = "server 10.8.0.0 255.255.255.0\nca keys/ca\ncert keys/cert\nkey keys/key\n";

using Strings = std::vector<std::string>;

/// The message of the configuration error that the action must throw.
inline std::string refusal_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        CHECK(error.code() == ExitCode::bad_config);
        return error.what();
    }
    return "(accepted)";
}

inline std::string refusal_of_text(const std::string& text, const Files& files = {}) {
    return refusal_of([&] { config_from_text(text, files); });
}

inline void check_mentions(const std::string& message, const std::string& part) {
    CHECK_MESSAGE(message.find(part) != std::string::npos, '"', message, "\" lacks \"", part, '"');
}

/// Each case is some lines to add to `start`, and a part of the message that must refuse them.
inline void check_refusals(const std::string& start, std::initializer_list<std::pair<const char*, const char*>> cases) {
    for (const auto& [lines, part] : cases) {
        const std::string added = lines;
        CAPTURE(added);
        check_mentions(refusal_of_text(start + added), part);
    }
}

inline std::string remarks_of(const Config& config) {
    return join(config.notes, "\n") + "\n" + join(config.warnings, "\n");
}

}  // namespace vpn::test
