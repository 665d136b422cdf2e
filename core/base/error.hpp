#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace vpn {

/// Scripts rely on these numbers.
enum class ExitCode {
    success = 0,
    failure = 1,       ///< the host refused something, or the tunnel ended badly
    bad_config = 2,    ///< flags, configuration or key files
    auth_failed = 3,   ///< the peer rejected our credentials
    unreachable = 4,   ///< no tunnel within the time or the tries allowed
    no_privilege = 5,  ///< root, a capability or a permission is missing
};

/// A fault that the user can mend. Reads as one line: "cannot bind UDP port 1194: it is in use; choose another".
class Error : public std::runtime_error {
public:
    Error(std::string_view problem, std::string_view fix, ExitCode code = ExitCode::failure)
        : std::runtime_error{std::string{problem} + (fix.empty() ? "" : "; ") + std::string{fix}}, code_{code} {}

    [[nodiscard]] ExitCode code() const { return code_; }

private:
    ExitCode code_;
};

inline Error error_of(const std::exception& fault) {
    const auto* error = dynamic_cast<const Error*>(&fault);
    return error != nullptr ? *error : Error{fault.what(), ""};
}

/// Reads as: "office.conf:12: cipher: 'AES-265-GCM' is unknown; try AES-256-GCM".
class ConfigError : public Error {
public:
    ConfigError(std::string_view where, std::string_view problem, std::string_view fix)
        : Error{std::string{where} + ": " + std::string{problem}, fix, ExitCode::bad_config} {}
};

}  // namespace vpn
