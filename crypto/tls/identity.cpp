#include "crypto/tls/identity.hpp"

#include <ctime>

#include "core/base/text.hpp"
#include "crypto/encoding.hpp"

namespace vpn::crypto {

std::string format_fingerprint(std::span<const std::uint8_t> fingerprint) {
    return hex_with_colons(fingerprint);
}

std::optional<Buffer> parse_digest(std::string_view text, std::size_t size) {
    std::string digits{text};
    std::replace(digits.begin(), digits.end(), ':', ' ');
    const std::optional<Buffer> bytes = from_hex(digits);
    return bytes && bytes->size() == size ? bytes : std::nullopt;
}

std::string format_date(UnixTime time) {
    const auto seconds = static_cast<std::time_t>(time);
    std::tm date{};
    gmtime_r(&seconds, &date);
    std::array<char, 40> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S UTC", &date)};
}

}  // namespace vpn::crypto
