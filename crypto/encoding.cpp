#include "crypto/encoding.hpp"

#include <sodium.h>

namespace vpn::crypto {
namespace {

constexpr const char* white_space = " \t\r\n";

}  // namespace

std::string to_hex(Bytes bytes) {
    std::string text(bytes.size() * 2, '\0');
    sodium_bin2hex(text.data(), text.size() + 1, bytes.data(), bytes.size());
    return text;
}

std::optional<Buffer> from_hex(std::string_view text) {
    Buffer bytes(text.size() / 2 + 1);
    std::size_t size = 0;
    if (sodium_hex2bin(bytes.data(), bytes.size(), text.data(), text.size(), white_space, &size, nullptr) != 0) {
        return std::nullopt;
    }
    bytes.resize(size);
    return bytes;
}

std::string to_base64(Bytes bytes) {
    std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL) - 1, '\0');
    sodium_bin2base64(text.data(), text.size() + 1, bytes.data(), bytes.size(), sodium_base64_VARIANT_ORIGINAL);
    return text;
}

std::optional<Buffer> from_base64(std::string_view text) {
    Buffer bytes(text.size() + 1);
    std::size_t size = 0;
    if (sodium_base642bin(bytes.data(), bytes.size(), text.data(), text.size(), white_space, &size, nullptr,
                          sodium_base64_VARIANT_ORIGINAL) != 0) {
        return std::nullopt;
    }
    bytes.resize(size);
    return bytes;
}

}  // namespace vpn::crypto
