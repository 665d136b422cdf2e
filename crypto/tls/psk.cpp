#include "crypto/tls/context_state.hpp"

#include "crypto/openssl.hpp"

namespace vpn::crypto {
namespace {

// These are part of the wire protocol. A PSK belongs to one hash, so there is one suite.
constexpr std::string_view psk_identity = "vpn secret v1";
constexpr const char* psk_suite_name = "TLS_AES_256_GCM_SHA384";
constexpr std::array<std::uint8_t, 2> psk_suite_id{0x13, 0x02};
constexpr std::size_t psk_size = 48;

/// OpenSSL takes an external PSK in the shape of a session to resume.
SSL_SESSION* new_psk_session(SSL* ssl) {
    const auto* psk = static_cast<const KeyBlock*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)));
    Owned<SSL_SESSION, SSL_SESSION_free> session{SSL_SESSION_new()};
    const bool complete = session && SSL_SESSION_set1_master_key(session.get(), psk->bytes.data(), psk_size) == 1 &&
                          SSL_SESSION_set_cipher(session.get(), SSL_CIPHER_find(ssl, psk_suite_id.data())) == 1 &&
                          SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION) == 1;
    return complete ? session.release() : nullptr;
}

int offer_psk(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity, std::size_t* size,
              SSL_SESSION** session) {
    *identity = bytes_of(psk_identity).data();
    *size = psk_identity.size();
    *session = new_psk_session(ssl);
    return *session != nullptr ? 1 : 0;
}

int find_psk(SSL* ssl, const unsigned char* identity, std::size_t size, SSL_SESSION** session) {
    *session = text_of({identity, size}) == psk_identity ? new_psk_session(ssl) : nullptr;
    return 1;
}

}  // namespace

void use_psk(SSL_CTX* context, TlsRole role, const KeyBlock& psk) {
    ensure(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
           SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
           SSL_CTX_set_ciphersuites(context, psk_suite_name) == 1 &&
           SSL_CTX_set_app_data(context, const_cast<KeyBlock*>(&psk)) == 1);
    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    if (role == TlsRole::server) {
        // Having no certificate, the server cannot finish a handshake in any other way.
        SSL_CTX_set_psk_find_session_callback(context, find_psk);
        return;
    }
    // By default a client goes on happily with a server that ignores the PSK and shows any certificate at all.
    // Verifying against the empty store refuses every one.
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_psk_use_session_callback(context, offer_psk);
}

}  // namespace vpn::crypto
