#include "core/server/tokens.hpp"

#include "crypto/encoding.hpp"
#include "crypto/random.hpp"

namespace vpn {
namespace {

/// Front ends know a token by this. Base64 follows: session id, two times, and an HMAC of the names and those.
constexpr std::string_view token_prefix = "SESS_ID_AT_";
constexpr std::size_t token_body_size = 28;
constexpr std::size_t token_tag_size = 32;
/// With very short renewals, a token must still outlast a slow handshake.
constexpr Seconds shortest_token_life = 60s;

/// A user name cannot hold a line break.
std::string token_subject(std::string_view user, std::string_view holder) {
    return std::string{user}.append(holder.empty() ? "" : "\n").append(holder);
}

}  // namespace

Tokens::Tokens(const TokenConfig& config, Seconds renegotiate_after, const crypto::KeyBlock& secret)
    : lifetime_{config.lifetime},
      renewal_{config.renewal > 0s ? config.renewal : renegotiate_after},
      signer_{crypto::Digest::sha256(), secret.slot(0).hmac.first(token_tag_size)} {}

crypto::SecretText Tokens::issue(std::string_view user, std::string_view holder, const TokenSession& session,
                                 UnixTime now) {
    crypto::SecretBuffer token;
    Writer{token}.bytes(session.id).u64(session.began).u64(now);
    std::array<std::uint8_t, token_tag_size> tag{};
    signer_.sign({bytes_of(token_subject(user, holder)), token}, tag);
    Writer{token}.bytes(tag);
    return crypto::SecretText{token_prefix}.append(crypto::to_base64(token));
}

Tokens::Judgement Tokens::check(const Login& login, std::string_view holder, UnixTime now) {
    const TokenSession fresh{crypto::random_bytes<12>(), now};
    const std::string_view password = login.password;
    if (!password.starts_with(token_prefix)) return {State::absent, fresh};

    const Buffer token = crypto::from_base64(password.substr(token_prefix.size())).value_or(Buffer{});
    if (token.size() != token_body_size + token_tag_size) return {State::invalid, fresh};
    const Bytes body = Bytes{token}.first(token_body_size);
    const auto is_for = [&](std::string_view user) {
        return signer_.verify({bytes_of(token_subject(user, holder)), body}, Bytes{token}.last(token_tag_size));
    };
    const bool is_nameless = !is_for(login.user);
    if (is_nameless && !is_for("")) return {State::invalid, fresh};

    Reader reader{body};
    const TokenSession session{reader.array<12>(), static_cast<UnixTime>(reader.u64())};
    const auto issued = static_cast<UnixTime>(reader.u64());
    const bool too_old = lifetime_ > 0s && now - session.began >= lifetime_.count();
    const bool superseded = renewal_ > 0s && now - issued > std::max(2 * renewal_, shortest_token_life).count();
    return {too_old || superseded ? State::expired : State::valid, session, is_nameless};
}

}  // namespace vpn
