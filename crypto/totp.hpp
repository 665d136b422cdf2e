#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/time.hpp"
#include "crypto/secret.hpp"

namespace vpn::crypto {

/// What a server shares with an authenticator app: RFC 6238, with the SHA-1, 6 digits and 30 s that every app takes.
class TotpSecret {
public:
    static constexpr std::size_t digits = 6;
    static constexpr UnixTime seconds_per_step = 30;

    /// 160 random bits, in base32.
    static SecretText generate();
    /// Base32 of at least 80 bits, in any letter case, perhaps in groups or padded.
    static std::optional<TotpSecret> parse(std::string_view text);

    [[nodiscard]] SecretText code(std::int64_t step) const;
    /// Tells secrets apart, and gives nothing away.
    [[nodiscard]] std::string fingerprint() const;

    friend bool operator==(const TotpSecret&, const TotpSecret&) = default;

private:
    SecretBuffer key_;
};

}  // namespace vpn::crypto
