#include "crypto/totp.hpp"

#include <array>

#include "core/base/format.hpp"
#include "crypto/digest.hpp"
#include "crypto/encoding.hpp"
#include "crypto/random.hpp"

namespace vpn::crypto {
namespace {

constexpr std::string_view base32_alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

}  // namespace

SecretText TotpSecret::generate() {
    SecretText text(32, '\0');
    for (char& letter : text) letter = base32_alphabet[random_below(base32_alphabet.size())];
    return text;
}

std::optional<TotpSecret> TotpSecret::parse(std::string_view text) {
    constexpr std::size_t shortest_key = 10;
    TotpSecret secret;
    std::size_t bits = 0;
    int bit_count = 0;
    for (const char letter : text.substr(0, text.find_last_not_of("= ") + 1)) {
        if (letter == ' ' || letter == '-') continue;
        const bool is_lower = letter >= 'a' && letter <= 'z';
        const std::size_t value = base32_alphabet.find(is_lower ? static_cast<char>(letter - 'a' + 'A') : letter);
        if (value == std::string_view::npos) return std::nullopt;
        bits = bits << 5 | value;
        bit_count += 5;
        if (bit_count < 8) continue;
        bit_count -= 8;
        secret.key_.push_back(static_cast<std::uint8_t>(bits >> bit_count));
    }
    if (secret.key_.size() < shortest_key) return std::nullopt;
    return secret;
}

SecretText TotpSecret::code(std::int64_t step) const {
    std::array<std::uint8_t, 8> counter{};
    store64(counter.data(), static_cast<std::uint64_t>(step));
    std::array<std::uint8_t, 20> tag{};
    Hmac{Digest::find("SHA1").value(), key_}.sign({counter}, tag);
    const std::uint32_t number = load32(&tag.at(tag.back() & 0x0fU)) & 0x7fffffffU;
    return SecretText{fmt::format("{:06}", number % 1'000'000)};
}

std::string TotpSecret::fingerprint() const {
    std::array<std::uint8_t, 32> tag{};
    Hmac{Digest::sha256(), key_}.sign({bytes_of("vpn totp fingerprint")}, tag);
    return to_hex(Bytes{tag}.first(16));
}

}  // namespace vpn::crypto
