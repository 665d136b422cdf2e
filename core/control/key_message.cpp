#include "core/control/key_message.hpp"

#include "crypto/kdf.hpp"
#include "crypto/random.hpp"

namespace vpn {
namespace {

constexpr std::uint8_t key_method = 2;
constexpr std::size_t master_secret_size = 48;

/// A message may end before any of its strings.
std::string_view read_counted_string(Reader& reader) {
    if (reader.remaining() == 0) return {};
    const std::string_view text = text_of(reader.take(reader.u16()));
    return text.substr(0, text.find('\0'));
}

void write_counted_string(Writer<crypto::SecretBuffer>& writer, std::string_view text) {
    if (text.empty()) {
        writer.u16(0);
    } else {
        writer.u16(static_cast<std::uint16_t>(text.size() + 1)).text(text).u8(0);
    }
}

}  // namespace

KeySource KeySource::generate(bool as_client) {
    KeySource source{crypto::SecretBuffer(as_client ? master_secret_size : 0), crypto::random_bytes<32>(),
                     crypto::random_bytes<32>()};
    crypto::fill_random(source.pre_master);
    return source;
}

std::optional<KeyMessage> KeyMessage::parse(Bytes record, bool from_client) {
    Reader reader{record};
    if (reader.u32() != 0 || (reader.u8() & 0x0f) != key_method) return std::nullopt;
    KeyMessage message;
    Writer{message.source.pre_master}.bytes(reader.take(from_client ? master_secret_size : 0));
    message.source.random1 = reader.array<32>();
    message.source.random2 = reader.array<32>();
    message.options = read_counted_string(reader);
    message.login.user = read_counted_string(reader);
    message.login.password = read_counted_string(reader);
    message.peer_info = read_counted_string(reader);
    return reader.ok() ? std::optional{std::move(message)} : std::nullopt;
}

crypto::SecretBuffer KeyMessage::serialize() const {
    crypto::SecretBuffer record;
    Writer writer{record};
    writer.u32(0).u8(key_method).bytes(source.pre_master).bytes(source.random1).bytes(source.random2);
    write_counted_string(writer, options);
    write_counted_string(writer, login.user);
    if (!login.user.empty() && login.password.empty()) {
        writer.u16(1).u8(0);  // OpenVPN takes an absent password for an absent login
    } else {
        write_counted_string(writer, login.password);
    }
    write_counted_string(writer, peer_info);
    return record;
}

crypto::KeyBlock derive_keys_by_prf(const KeySource& client, const KeySource& server, const SessionId& client_id,
                                    const SessionId& server_id) {
    crypto::SecretBuffer master(master_secret_size);
    crypto::tls1_prf(client.pre_master, "OpenVPN master secret", {client.random1, server.random1}, master);
    crypto::KeyBlock block;
    crypto::tls1_prf(master, "OpenVPN key expansion", {client.random2, server.random2, client_id, server_id},
                     block.bytes);
    return block;
}

}  // namespace vpn
