#include "crypto/digest.hpp"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include <set>

#include "core/base/text.hpp"
#include "crypto/openssl.hpp"
#include "crypto/providers.hpp"

namespace vpn::crypto {
namespace {

/// OpenSSL 3 calls SHA256 "SHA2-256"; peers and people use the older, short name.
std::string customary_digest_name(const EVP_MD* digest) {
    const int id = EVP_MD_get_type(digest);
    return to_upper(id == NID_undef ? EVP_MD_get0_name(digest) : OBJ_nid2sn(id));
}

}  // namespace

std::optional<Digest> Digest::find(std::string_view name) {
    load_providers();
    if (name.find('\0') != std::string_view::npos) return std::nullopt;
    // Old profiles name a digest by its signature scheme: "auth RSA-SHA256".
    const std::string upper = to_upper(name);
    const std::string bare = upper.starts_with("RSA-") ? upper.substr(4) : upper;
    const Owned<EVP_MD, EVP_MD_free> digest{EVP_MD_fetch(nullptr, bare.c_str(), nullptr)};
    ERR_clear_error();
    if (!digest || (EVP_MD_get_flags(digest.get()) & EVP_MD_FLAG_XOF) != 0) return std::nullopt;
    if (EVP_MD_is_a(digest.get(), "ML-DSA-MU") == 1) return std::nullopt;  // part of a signature, and needs its key
    const int size = EVP_MD_get_size(digest.get());
    if (size <= 0 || size > static_cast<int>(max_size)) return std::nullopt;
    return Digest{customary_digest_name(digest.get()), static_cast<std::size_t>(size)};
}

Digest Digest::sha256() {
    return {"SHA256", 32};
}

std::vector<Digest> Digest::all() {
    load_providers();
    std::set<std::string> names;
    const auto collect = [](EVP_MD* digest, void* list) {
        static_cast<std::set<std::string>*>(list)->insert(customary_digest_name(digest));
    };
    EVP_MD_do_all_provided(nullptr, collect, &names);

    std::vector<Digest> digests;
    for (const std::string& name : names) {
        if (auto digest = find(name)) digests.push_back(std::move(*digest));
    }
    return digests;
}

Hmac::Hmac(const Digest& digest, Bytes key) : context_{nullptr, EVP_MAC_CTX_free}, size_{digest.size()} {
    load_providers();
    const Owned<EVP_MAC, EVP_MAC_free> hmac{ensured(EVP_MAC_fetch(nullptr, "HMAC", nullptr))};
    context_.reset(ensured(EVP_MAC_CTX_new(hmac.get())));
    std::string name = digest.name();
    const std::array parameters{OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name.data(), 0),
                                OSSL_PARAM_construct_end()};
    // HMAC pads its key with zeros, so one zero stands for none. To OpenSSL, no key would mean "the one before".
    key_ = key.empty() ? SecretBuffer(1) : SecretBuffer(key.begin(), key.end());
    ensure(EVP_MAC_init(context_.get(), key_->data(), key_->size(), parameters.data()) == 1);
    // Before 3.0.3, starting a message without the key goes on with the last message.
    if (OpenSSL_version_num() >= 0x30000030) key_.reset();
}

void Hmac::sign(std::initializer_list<Bytes> parts, MutableBytes tag) {
    ensure(EVP_MAC_init(context_.get(), key_ ? key_->data() : nullptr, key_ ? key_->size() : 0, nullptr) == 1);
    for (const Bytes part : parts) ensure(EVP_MAC_update(context_.get(), part.data(), part.size()) == 1);
    std::size_t written = 0;
    ensure(EVP_MAC_final(context_.get(), tag.first(size_).data(), &written, size_) == 1);
}

bool Hmac::verify(std::initializer_list<Bytes> parts, Bytes tag) {
    std::array<std::uint8_t, Digest::max_size> expected{};
    sign(parts, expected);
    return equal_secrets(Bytes{expected}.first(size_), tag);
}

AesCtr::AesCtr(Bytes key) : context_{ensured(EVP_CIPHER_CTX_new()), EVP_CIPHER_CTX_free} {
    load_providers();
    ensure(EVP_EncryptInit_ex2(context_.get(), EVP_aes_256_ctr(), key.first(key_size).data(), nullptr, nullptr) == 1);
}

void AesCtr::apply(Bytes counter, MutableBytes data) {
    if (data.empty()) return;
    int written = 0;
    ensure(EVP_EncryptInit_ex2(context_.get(), nullptr, nullptr, counter.first(counter_size).data(), nullptr) == 1);
    ensure(EVP_EncryptUpdate(context_.get(), data.data(), &written, data.data(), static_cast<int>(data.size())) == 1);
}

}  // namespace vpn::crypto
