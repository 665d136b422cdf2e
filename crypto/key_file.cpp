#include "crypto/key_file.hpp"

#include "core/base/format.hpp"
#include "crypto/digest.hpp"
#include "crypto/encoding.hpp"
#include "crypto/random.hpp"

namespace vpn::crypto {
namespace {

constexpr std::size_t slot_size = KeyBlock::size / 2;
constexpr std::size_t wkc_tag_size = 32;
constexpr std::size_t wkc_length_size = 2;
constexpr std::size_t min_wrapped_key_size = wkc_tag_size + KeyBlock::size + wkc_length_size;
constexpr std::uint8_t user_metadata_type = 0;
constexpr std::uint8_t timestamp_metadata_type = 1;

struct KeyFormat {
    std::string_view label;
    std::string_view description;
    std::string_view genkey;
    bool hex;
    std::size_t min_size;
    std::size_t max_size;

    [[nodiscard]] std::string marker(std::string_view edge) const {
        return fmt::format("-----{} {}-----", edge, label);
    }
};

constexpr KeyFormat static_format{"OpenVPN Static key V1", "a static key", "secret", true,
                                  KeyBlock::size,          KeyBlock::size};
constexpr KeyFormat token_format{
    "OpenVPN auth-token server key", "an auth-token key", "auth-token", false, slot_size, slot_size};
constexpr KeyFormat v2_server_format{
    "OpenVPN tls-crypt-v2 server key", "a tls-crypt-v2 server key", "tls-crypt-v2-server", false, slot_size, slot_size};
constexpr KeyFormat v2_client_format{
    "OpenVPN tls-crypt-v2 client key",     "a tls-crypt-v2 client key",          "tls-crypt-v2-client", false,
    KeyBlock::size + min_wrapped_key_size, KeyBlock::size + max_wrapped_key_size};

ConfigError wrong_kind_of_key(const InputFile& file, const KeyFormat& wanted) {
    const std::string fix = fmt::format("copy the right file, or make one with 'vpn --genkey {} FILE'", wanted.genkey);
    for (const KeyFormat& other : {static_format, token_format, v2_server_format, v2_client_format}) {
        if (file.content.find(other.marker("BEGIN")) != SecretText::npos) {
            return file.error(fmt::format("is {}, not {}", other.description, wanted.description), fix);
        }
    }
    return file.error(fmt::format("is not {}: it has no line '{}'", wanted.description, wanted.marker("BEGIN")), fix);
}

ConfigError damaged_key(const InputFile& file, std::string_view detail) {
    return file.error(fmt::format("is damaged: {}", detail), "copy the whole key again");
}

Buffer unarmour(const InputFile& file, const KeyFormat& format) {
    std::string_view text = file.content;
    const std::string begin = format.marker("BEGIN");
    const std::size_t start = text.find(begin);
    if (start == std::string_view::npos) throw wrong_kind_of_key(file, format);
    text.remove_prefix(start + begin.size());
    const std::size_t end = text.find(format.marker("END"));
    if (end == std::string_view::npos) throw damaged_key(file, "its END line is missing");

    std::optional<Buffer> decoded = format.hex ? from_hex(text.substr(0, end)) : from_base64(text.substr(0, end));
    if (!decoded) throw damaged_key(file, format.hex ? "it is not all pairs of hex digits" : "it is not valid base64");
    if (const std::size_t size = decoded->size(); size < format.min_size || size > format.max_size) {
        throw damaged_key(file, fmt::format("{} bytes is the wrong size for {}", size, format.description));
    }
    return std::move(*decoded);
}

SecretText armour(Bytes key, const KeyFormat& format) {
    const std::size_t bytes_per_line = format.hex ? 16 : 48;
    SecretText text;
    text.append(format.marker("BEGIN")).push_back('\n');
    for (Reader reader{key}; reader.remaining() > 0;) {
        const Bytes piece = reader.take(std::min(bytes_per_line, reader.remaining()));
        std::string line = format.hex ? to_hex(piece) : to_base64(piece);
        text.append(line).push_back('\n');
        wipe(line.data(), line.size());
    }
    text.append(format.marker("END")).push_back('\n');
    return text;
}

KeyFormat format_of(KeyKind kind) {
    return std::array{static_format, token_format, v2_server_format}.at(static_cast<std::size_t>(kind));
}

Hmac wkc_hmac(const KeyBlock& server_key) {
    return {Digest::sha256(), server_key.slot(0).hmac.first(wkc_tag_size)};
}

}  // namespace

GuardedKey parse_key(KeyKind kind, const InputFile& file) {
    return guard(KeyBlock{unarmour(file, format_of(kind))});
}

SecretText generate_key(KeyKind kind) {
    SecretBuffer key(format_of(kind).min_size);
    fill_random(key);
    return armour(key, format_of(kind));
}

V2ClientKey parse_v2_client_key(const InputFile& file) {
    const Buffer content = unarmour(file, v2_client_format);
    const Bytes wrapped = Bytes{content}.subspan(KeyBlock::size);
    if (trailing_wrapped_key(wrapped).size() != wrapped.size()) throw damaged_key(file, "its length field is wrong");
    return {guard(KeyBlock{content}), to_buffer(wrapped)};
}

SecretText generate_v2_client_key(const KeyBlock& server_key, Bytes metadata) {
    KeyBlock key;
    fill_random(key.bytes);
    SecretBuffer content;
    Writer{content}.bytes(key.bytes).bytes(wrap_client_key(server_key, key, metadata));
    return armour(content, v2_client_format);
}

Buffer timestamp_metadata(UnixTime now) {
    Buffer metadata;
    Writer{metadata}.u8(timestamp_metadata_type).u64(static_cast<std::uint64_t>(now));
    return metadata;
}

Buffer user_metadata(Bytes data) {
    constexpr std::size_t limit = max_wrapped_key_size - min_wrapped_key_size - 1;
    if (data.size() > limit) {
        throw Error{fmt::format("the key's metadata is {} bytes long", data.size()),
                    fmt::format("shorten it to {} or fewer", limit), ExitCode::bad_config};
    }
    Buffer metadata;
    Writer{metadata}.u8(user_metadata_type).bytes(data);
    return metadata;
}

std::optional<UnixTime> timestamp_in(Bytes metadata) {
    Reader reader{metadata};
    const std::uint8_t type = reader.u8();
    const auto time = static_cast<UnixTime>(reader.u64());
    return reader.ok() && type == timestamp_metadata_type ? std::optional{time} : std::nullopt;
}

Buffer wrap_client_key(const KeyBlock& server_key, const KeyBlock& client_key, Bytes metadata) {
    const std::size_t size = min_wrapped_key_size + metadata.size();
    Buffer wrapped(wkc_tag_size);
    Writer{wrapped}.bytes(client_key.bytes).bytes(metadata).u16(static_cast<std::uint16_t>(size));

    const MutableBytes whole{wrapped};
    const MutableBytes body = whole.subspan(wkc_tag_size, size - wkc_tag_size - wkc_length_size);
    wkc_hmac(server_key).sign({whole.last(wkc_length_size), body}, whole);
    AesCtr{server_key.slot(0).cipher}.apply(whole, body);
    return wrapped;
}

Bytes trailing_wrapped_key(Bytes packet) {
    if (packet.size() < min_wrapped_key_size) return {};
    const std::size_t size = load16(packet.last(wkc_length_size).data());
    if (size < min_wrapped_key_size || size > std::min(packet.size(), max_wrapped_key_size)) return {};
    return packet.last(size);
}

std::optional<UnwrappedKey> unwrap_client_key(const KeyBlock& server_key, Bytes wrapped) {
    if (wrapped.empty() || trailing_wrapped_key(wrapped).size() != wrapped.size()) return std::nullopt;
    const Bytes tag = wrapped.first(wkc_tag_size);
    SecretBuffer body(wrapped.begin() + wkc_tag_size, wrapped.end() - wkc_length_size);
    AesCtr{server_key.slot(0).cipher}.apply(tag, body);
    if (!wkc_hmac(server_key).verify({wrapped.last(wkc_length_size), body}, tag)) return std::nullopt;
    return UnwrappedKey{KeyBlock{body}, to_buffer(Bytes{body}.subspan(KeyBlock::size))};
}

}  // namespace vpn::crypto
