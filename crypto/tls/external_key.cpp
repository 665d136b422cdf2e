#include "crypto/tls/external_key.hpp"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/rsa.h>
#include <openssl/ssl.h>

#include <utility>

#include "core/base/format.hpp"

namespace vpn::crypto {
namespace {

using Scheme = SignatureRequest::Scheme;

thread_local PausableHandshake* running_handshake = nullptr;

template <typename Object, typename Encode>
Buffer der_of(const Object* object, Encode encode) {
    Buffer der(static_cast<std::size_t>(std::max(encode(object, nullptr), 0)));
    std::uint8_t* cursor = der.data();
    ensure(!der.empty() && encode(object, &cursor) > 0);
    return der;
}

Buffer digest_info(const EVP_MD* hash, const Buffer& digest) {
    if (EVP_MD_get_type(hash) == NID_md5_sha1) return digest;  // TLS 1.0 and 1.1
    const Owned<X509_SIG, X509_SIG_free> info{ensured(X509_SIG_new())};
    X509_ALGOR* algorithm = nullptr;
    ASN1_OCTET_STRING* value = nullptr;
    X509_SIG_getm(info.get(), &algorithm, &value);
    ensure(X509_ALGOR_set0(algorithm, OBJ_nid2obj(EVP_MD_get_type(hash)), V_ASN1_NULL, nullptr) == 1 &&
           ASN1_OCTET_STRING_set(value, digest.data(), static_cast<int>(digest.size())) == 1);
    return der_of(info.get(), i2d_X509_SIG);
}

// OpenSSL 3 has no other way to pad without signing.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
Buffer padded_for_rsa(EVP_PKEY* key, const EVP_MD* hash, const SignatureRequest& request) {
    const int size = EVP_PKEY_get_size(key);
    Buffer padded(static_cast<std::size_t>(size));
    const std::uint8_t* digest = request.digest.data();
    if (request.scheme == Scheme::rsa_pss) {
        RSA* rsa = const_cast<RSA*>(ensured(EVP_PKEY_get0_RSA(key)));
        ensure(RSA_padding_add_PKCS1_PSS(rsa, padded.data(), digest, hash, RSA_PSS_SALTLEN_DIGEST) == 1);
    } else {
        ensure(RSA_padding_add_PKCS1_type_1(padded.data(), size, digest, static_cast<int>(request.digest.size())) == 1);
    }
    return padded;
}
#pragma GCC diagnostic pop

SignatureRequest signature_request(EVP_PKEY* key, const EVP_MD* hash, bool pss, Bytes message) {
    SignatureRequest request{.hash = EVP_MD_get0_name(hash), .message = to_buffer(message)};
    request.digest.resize(static_cast<std::size_t>(EVP_MD_get_size(hash)));
    ensure(EVP_Digest(message.data(), message.size(), request.digest.data(), nullptr, hash, nullptr) == 1);
    if (EVP_PKEY_is_a(key, "RSA") != 1) return request;
    request.scheme = pss ? Scheme::rsa_pss : Scheme::rsa_pkcs1;
    if (!pss) request.digest = digest_info(hash, request.digest);
    request.padded = padded_for_rsa(key, hash, request);
    return request;
}

bool signature_verifies(EVP_PKEY* key, const EVP_MD* hash, bool pss, Bytes message, Bytes signature) {
    const Owned<EVP_MD_CTX, EVP_MD_CTX_free> context{ensured(EVP_MD_CTX_new())};
    EVP_PKEY_CTX* options = nullptr;
    ensure(EVP_DigestVerifyInit(context.get(), &options, hash, nullptr, key) == 1);
    ensure(!pss || (EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) > 0 &&
                    EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST) > 0));
    return EVP_DigestVerify(context.get(), signature.data(), signature.size(), message.data(), message.size()) == 1;
}

}  // namespace

PausableHandshake::~PausableHandshake() {
    if (!job_) return;
    job_->reply.emplace();
    run();
    ERR_clear_error();
}

std::optional<int> PausableHandshake::run() {
    if (job_ && !job_->reply) return std::nullopt;
    if (!fiber_) fiber_.emplace([this] { result_ = SSL_do_handshake(ssl_); });
    running_handshake = this;
    const bool has_returned = fiber_->resume();
    running_handshake = nullptr;
    if (!has_returned) return std::nullopt;
    fiber_.reset();
    return result_;
}

Buffer PausableHandshake::await_signature(EVP_PKEY* public_key, const std::string& hash, bool pss, Bytes message) {
    PausableHandshake& self = *ensured(running_handshake);
    const EVP_MD* digest = ensured(EVP_get_digestbyname(hash.c_str()));
    self.job_ = std::make_shared<SignatureJob>(SignatureJob{signature_request(public_key, digest, pss, message)});
    ensure(EVP_PKEY_up_ref(public_key) == 1);
    self.job_->request.is_met_by = [key = std::shared_ptr<EVP_PKEY>{public_key, EVP_PKEY_free}, digest, pss,
                                    text = to_buffer(message)](Bytes signature) {
        const bool verifies = signature_verifies(key.get(), digest, pss, text, signature);
        ERR_clear_error();
        return verifies;
    };
    self.fiber_.value().pause();
    const KeyReply reply = std::exchange(self.job_, nullptr)->reply.value();
    if (reply.outcome != KeyReply::Outcome::done) {
        self.problem_ = fmt::format("cannot sign the handshake: {}", reply.text);
    } else if (!signature_verifies(public_key, digest, pss, message, reply.data)) {
        self.problem_ =
            "the signature that was made for us does not match our certificate; check which key signs, and how it pads";
    }
    return self.problem_.empty() ? reply.data : Buffer{};
}

Buffer encode_ecdsa_signature(Bytes r_and_s) {
    const Owned<ECDSA_SIG, ECDSA_SIG_free> signature{ensured(ECDSA_SIG_new())};
    const int half = static_cast<int>(r_and_s.size() / 2);
    ensure(ECDSA_SIG_set0(signature.get(), BN_bin2bn(r_and_s.data(), half, nullptr),
                          BN_bin2bn(r_and_s.data() + half, half, nullptr)) == 1);
    return der_of(signature.get(), i2d_ECDSA_SIG);
}

}  // namespace vpn::crypto
