#include "tests/unit/support/test_pki.hpp"

#include <openssl/rsa.h>

#include <ctime>

#include "crypto/kdf.hpp"
#include "crypto/pki/pem.hpp"

namespace vpn::test {
namespace {

UnixTime days_from_today(int days) {
    return std::time(nullptr) + days * crypto::seconds_per_day;
}

}  // namespace

crypto::InputFile input_file(std::string_view content, std::string_view path) {
    return {"test.conf:1", std::string{path}, crypto::SecretText{content}};
}

TestPki::TestPki(const std::string& name)
    : ca_{crypto::self_sign({name, Purpose::authority, days_from_today(-100), days_from_today(3650)})},
      authority_{input_file(ca_.certificate), input_file(ca_.key)} {}

crypto::Credential TestPki::issue(const std::string& name, Purpose purpose, int from_day, int to_day) const {
    return authority_.issue({name, purpose, days_from_today(from_day), days_from_today(to_day)});
}

crypto::Credential TestPki::server(const std::string& name) const {
    return issue(name, Purpose::server);
}

crypto::Credential TestPki::client(const std::string& name) const {
    return issue(name, Purpose::client);
}

std::string TestPki::crl(const std::vector<crypto::Credential>& revoked, int to_day) const {
    std::vector<crypto::RevokedSerial> serials;
    serials.reserve(revoked.size());
    for (const crypto::Credential& credential : revoked) {
        serials.push_back(
            {crypto::describe_certificates(input_file(credential.certificate))[0].serial, days_from_today(0)});
    }
    return authority_.sign_crl(serials, days_from_today(-100), days_from_today(to_day));
}

crypto::Revocations TestPki::revocations(const std::vector<crypto::Credential>& revoked) const {
    return {.lists = {input_file(crl(revoked), "crl.pem")}};
}

crypto::TlsSettings TestPki::settings(crypto::TlsRole role, const crypto::Credential& own) const {
    crypto::TlsSettings settings;
    settings.role = role;
    settings.ca = input_file(ca(), "ca.crt");
    settings.cert = input_file(own.certificate, "own.crt");
    settings.key = input_file(own.key, "own.key");
    settings.remote_cert_tls = opposite(role);
    return settings;
}

std::shared_ptr<crypto::TlsContext> TestPki::server_context(const std::string& name) const {
    return std::make_shared<crypto::TlsContext>(settings(crypto::TlsRole::server, server(name)));
}

std::shared_ptr<crypto::TlsContext> TestPki::client_context(const std::string& name) const {
    return std::make_shared<crypto::TlsContext>(settings(crypto::TlsRole::client, client(name)));
}

KeyReply sign_as_holder(std::string_view key, const SignatureRequest& request, bool raw) {
    using crypto::ensure;
    const crypto::Key held = crypto::read_private_key(input_file(key), std::nullopt);
    const crypto::Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context{EVP_PKEY_CTX_new(held.get(), nullptr)};
    ensure(EVP_PKEY_sign_init(context.get()) == 1);
    if (raw) {
        ensure(EVP_PKEY_CTX_set_rsa_padding(context.get(), RSA_NO_PADDING) == 1);
    } else if (request.scheme == SignatureRequest::Scheme::rsa_pss) {
        ensure(EVP_PKEY_CTX_set_rsa_padding(context.get(), RSA_PKCS1_PSS_PADDING) == 1 &&
               EVP_PKEY_CTX_set_signature_md(context.get(), EVP_get_digestbyname(request.hash.c_str())) == 1 &&
               EVP_PKEY_CTX_set_rsa_pss_saltlen(context.get(), RSA_PSS_SALTLEN_DIGEST) == 1);
    }
    const Buffer& input = raw ? request.padded : request.digest;
    Buffer signature(static_cast<std::size_t>(EVP_PKEY_get_size(held.get())));
    std::size_t size = signature.size();
    ensure(EVP_PKEY_sign(context.get(), signature.data(), &size, input.data(), input.size()) == 1);
    signature.resize(size);
    return {KeyReply::Outcome::done, signature};
}

std::shared_ptr<crypto::TlsContext> psk_context(crypto::TlsRole role, const crypto::KeyBlock& static_key) {
    crypto::TlsSettings settings;
    settings.role = role;
    settings.psk = crypto::derive_psk(static_key);
    return std::make_shared<crypto::TlsContext>(settings);
}

}  // namespace vpn::test
