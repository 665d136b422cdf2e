#include "crypto/tls/context.hpp"

#include "core/base/format.hpp"
#include "crypto/pki/pem.hpp"
#include "crypto/providers.hpp"
#include "crypto/tls/context_state.hpp"

namespace vpn::crypto {
namespace {

constexpr long max_peer_chain_bytes = 32768;

SSL_CTX* new_ssl_context(TlsRole role) {
    SSL_CTX* context = ensured(SSL_CTX_new(role == TlsRole::server ? TLS_server_method() : TLS_client_method()));
    // Every key id has a full handshake of its own, and there may be thousands of idle sessions.
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_max_cert_list(context, max_peer_chain_bytes);
    return context;
}

int verify_mode(const TlsSettings& settings) {
    if (settings.role == TlsRole::client) return SSL_VERIFY_PEER;
    switch (settings.client_certificate) {
        case ClientCertificate::none: return SSL_VERIFY_NONE;
        case ClientCertificate::optional: return SSL_VERIFY_PEER;
        case ClientCertificate::require: break;
    }
    return SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
}

}  // namespace

void TlsContext::State::use_certificates(const TlsSettings& settings) {
    choose_versions_and_ciphers(ssl.get(), settings);
    if (settings.dh && role == TlsRole::server) use_dh_parameters(ssl.get(), *settings.dh);
    *revoked = RevocationSet{settings.revocations};  // A damaged CRL is reported before a passphrase is asked for.
    credentials = load_credentials(ssl.get(), settings);
    SSL_CTX_set_verify(ssl.get(), verify_mode(settings), nullptr);
    SSL_CTX_set_cert_verify_callback(ssl.get(), verify_peer, this);
}

int TlsContext::State::verify_peer(X509_STORE_CTX* store, void* state) noexcept {
    const auto& self = *static_cast<const State*>(state);
    const auto* session = static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    auto& verdict = *static_cast<PeerVerdict*>(SSL_get_app_data(session));
    try {
        verdict = self.verifier.judge(store, !self.credentials.authorities.empty(), *self.revoked);
        if (!verdict.refusal.empty()) return 0;
        const STACK_OF(X509)* chain = X509_STORE_CTX_get0_chain(store);
        for (int depth = 1; depth < sk_X509_num(chain) - 1; ++depth)
            self.revoked->note_intermediate(sk_X509_value(chain, depth));
        return 1;
    } catch (const std::exception&) {  // It must not unwind through OpenSSL.
        X509_STORE_CTX_set_error(store, X509_V_ERR_UNSPECIFIED);
        return 0;
    }
}

TlsContext::TlsContext(const TlsSettings& settings) {
    load_providers();
    state_ = std::make_unique<State>(State{settings.role, settings.psk, Verifier{settings}});
    state_->ssl.reset(new_ssl_context(settings.role));
    choose_groups(state_->ssl.get(), settings.groups);
    if (settings.psk) {
        use_psk(state_->ssl.get(), settings.role, *settings.psk);
    } else {
        state_->use_certificates(settings);
    }
}

TlsContext::~TlsContext() = default;

TlsRole TlsContext::role() const {
    return state_->role;
}

bool TlsContext::uses_psk() const {
    return state_->psk != nullptr;
}

void TlsContext::set_revocations(const Revocations& revocations, UnixTime now) {
    RevocationSet fresh{revocations};
    fresh.inherit(*state_->revoked, now, state_->credentials.authority_certificates);
    *state_->revoked = std::move(fresh);
}

void TlsContext::inherit_revocations(const TlsContext& earlier, UnixTime now) {
    const RevocationSet& former = *earlier.state_->revoked;
    const std::vector<Certificate>& authorities = state_->credentials.authority_certificates;
    const auto is_ours = [&](const Crl& crl) { return former.is_genuine(crl, authorities); };
    if (state_->revoked->crls().empty()) return;
    // Under new CAs, the old ones' intermediates prove nothing.
    const bool same_authorities = state_->credentials.authorities == earlier.state_->credentials.authorities;
    const auto is_still_ours = [&](const Crl& crl) {
        return same_authorities ? is_ours(crl) : is_signed_by_any(crl, authorities);
    };
    if (std::ranges::none_of(state_->revoked->crls(), is_ours) && std::ranges::any_of(former.crls(), is_still_ours)) {
        throw Error{"the new CRL is from none of the CAs in 'ca'", "check that it is the right file",
                    ExitCode::bad_config};
    }
    state_->revoked->inherit(former, now, authorities, earlier.state_->credentials.authority_certificates);
}

void TlsContext::take_over_from(TlsContext& earlier) {
    if (state_->revoked == earlier.state_->revoked) return;
    *earlier.state_->revoked = std::move(*state_->revoked);
    state_->revoked = earlier.state_->revoked;
}

bool TlsContext::is_revoked(const PeerIdentity& peer) const {
    return std::any_of(peer.chain.begin(), peer.chain.end(),
                       [&](const CertificateInfo& certificate) { return state_->revoked->lists(certificate); });
}

bool TlsContext::still_trusts(const PeerIdentity& peer, const TlsContext& earlier) const {
    if (uses_psk()) return earlier.uses_psk() && equal_secrets(state_->psk->bytes, earlier.state_->psk->bytes);
    const int mode = SSL_CTX_get_verify_mode(state_->ssl.get());
    if (mode == SSL_VERIFY_NONE) return true;
    if (peer.chain.empty()) return role() == TlsRole::server && (mode & SSL_VERIFY_FAIL_IF_NO_PEER_CERT) == 0;
    const std::vector<CertificateInfo>& authorities = state_->credentials.authorities;
    const auto is_root = [&](const CertificateInfo& authority) { return authority.sha256 == peer.chain.back().sha256; };
    return (authorities.empty() || std::any_of(authorities.begin(), authorities.end(), is_root)) &&
           state_->verifier.takes_fingerprint_and_name(peer);
}

std::vector<Expiry> TlsContext::expiries() const {
    std::vector<Expiry> expiries;
    for (const CertificateInfo& own : state_->credentials.own_chain) {
        expiries.push_back({fmt::format("certificate '{}'", own.subject), own.not_after});
    }
    for (const CertificateInfo& authority : state_->credentials.authorities) {
        expiries.push_back({fmt::format("CA certificate '{}'", authority.subject), authority.not_after});
    }
    for (const Crl& crl : state_->revoked->crls()) {
        if (const ASN1_TIME* next_update = X509_CRL_get0_nextUpdate(crl.get())) {
            expiries.push_back({fmt::format("CRL of '{}'", issuer_text(crl)), unix_time(next_update)});
        }
    }
    std::ranges::stable_sort(expiries, {}, &Expiry::when);
    return expiries;
}

std::vector<std::string> TlsContext::warnings(UnixTime now) const {
    std::vector<std::string> warnings = state_->revoked->remarks();
    warnings.insert(warnings.end(), state_->credentials.warnings.begin(), state_->credentials.warnings.end());
    for (const auto& [what, when] : expiries()) {
        if (when > now + expiry_notice) break;
        warnings.push_back(
            when < now ? fmt::format("the {} expired on {}; renew it, or handshakes will fail", what, format_date(when))
                       : fmt::format("the {} expires on {}; renew it before then", what, format_date(when)));
    }
    for (const CertificateInfo& own : state_->credentials.own_chain) {
        if (own.not_before <= now) continue;
        warnings.push_back(fmt::format("the certificate '{}' is not valid until {}; check this machine's clock",
                                       own.subject, format_date(own.not_before)));
    }
    for (const Crl& crl : state_->revoked->crls()) {
        if (const UnixTime start = unix_time(X509_CRL_get0_lastUpdate(crl.get())); start > now) {
            warnings.push_back(
                fmt::format("the CRL of '{}' is not valid until {}, and handshakes fail till then; check the clocks",
                            issuer_text(crl), format_date(start)));
        }
        if (state_->revoked->is_genuine(crl, state_->credentials.authority_certificates)) continue;
        warnings.push_back(
            fmt::format("the CRL of '{}' is from none of the CAs in 'ca'; unless it is an intermediate CA's, check "
                        "that it is the right file",
                        issuer_text(crl)));
    }
    return warnings;
}

void require_crls(const InputFile& file) {
    read_crls(file);
}

}  // namespace vpn::crypto
