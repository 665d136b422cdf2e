#include "crypto/stages/parts.hpp"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "crypto/openssl.hpp"
#include "crypto/providers.hpp"

namespace vpn::crypto {
namespace {

std::array<OSSL_PARAM, 2> aead_tag_parameter(MutableBytes tag) {
    return {{OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag.data(), tag.size()), OSSL_PARAM_END}};
}

}  // namespace

LeadingHmac::LeadingHmac(const Suite& suite, Bytes key) {
    if (suite.digest) hmac_.emplace(*suite.digest, key.first(suite.digest->size()));
}

EvpCipher::EvpCipher(const Cipher& cipher, Bytes key, Direction direction)
    : context_{ensured(EVP_CIPHER_CTX_new()), EVP_CIPHER_CTX_free} {
    load_providers();
    const Owned<EVP_CIPHER, EVP_CIPHER_free> algorithm{
        ensured(EVP_CIPHER_fetch(nullptr, cipher.name.c_str(), nullptr))};
    ensure(EVP_CipherInit_ex2(context_.get(), algorithm.get(), key.first(cipher.key_size).data(), nullptr,
                              direction == Direction::seal ? 1 : 0, nullptr) == 1);
    if (cipher.mode == CipherMode::cbc) ensure(EVP_CIPHER_CTX_set_padding(context_.get(), 0) == 1);
}

void EvpCipher::restart(const std::uint8_t* iv) {
    ensure(EVP_CipherInit_ex2(context_.get(), nullptr, nullptr, iv, -1, nullptr) == 1);
}

void EvpCipher::apply(MutableBytes data) {
    int size = 0;
    ensure(EVP_CipherUpdate(context_.get(), data.data(), &size, data.data(), static_cast<int>(data.size())) == 1);
}

void EvpCipher::run(const AeadMessage& message) {
    restart(message.nonce.data());
    int size = static_cast<int>(message.additional.size());
    ensure(EVP_CipherUpdate(context_.get(), nullptr, &size, message.additional.data(), size) == 1);
    apply(message.text);
}

void EvpCipher::seal(const AeadMessage& message) {
    run(message);
    int size = 0;
    ensure(EVP_CipherFinal_ex(context_.get(), message.tag.data(), &size) == 1);
    ensure(EVP_CIPHER_CTX_get_params(context_.get(), aead_tag_parameter(message.tag).data()) == 1);
}

bool EvpCipher::open(const AeadMessage& message) {
    run(message);
    int size = 0;
    ensure(EVP_CIPHER_CTX_set_params(context_.get(), aead_tag_parameter(message.tag).data()) == 1);
    return EVP_CipherFinal_ex(context_.get(), message.tag.data(), &size) == 1;
}

}  // namespace vpn::crypto
