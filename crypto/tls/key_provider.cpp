// The OpenSSL provider behind external_key_for(). Its keys are public ones, which it lends to whoever asks.

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/params.h>
#include <openssl/provider.h>

#include <algorithm>
#include <new>

#include "crypto/tls/external_key.hpp"

namespace vpn::crypto {
namespace {

/// No other provider has an algorithm of this name, so OpenSSL comes to us for each signature.
constexpr const char* external_name = "vpn-external";
constexpr OSSL_PARAM no_parameters[] = {OSSL_PARAM_END};

template <typename Function>
OSSL_DISPATCH provided(int number, Function lambda) {
    return {number, reinterpret_cast<void (*)()>(+lambda)};
}

/// The one parameter points to the public key.
int import_public_key(Key* key, const OSSL_PARAM* parameters) {
    auto* public_key = static_cast<EVP_PKEY*>(parameters->data);
    if (EVP_PKEY_up_ref(public_key) != 1) return 0;
    key->reset(public_key);
    return 1;
}

const OSSL_ALGORITHM* provided_key_types() {
    static const OSSL_DISPATCH functions[] = {
        provided(OSSL_FUNC_KEYMGMT_NEW, [](void*) { return new (std::nothrow) Key; }),
        provided(OSSL_FUNC_KEYMGMT_FREE, [](Key* key) { delete key; }),
        provided(OSSL_FUNC_KEYMGMT_HAS, [](const Key*, int) { return 1; }),
        provided(OSSL_FUNC_KEYMGMT_IMPORT,
                 [](Key* key, int, const OSSL_PARAM* parameters) { return import_public_key(key, parameters); }),
        provided(OSSL_FUNC_KEYMGMT_IMPORT_TYPES, [](int) { return no_parameters; }),
        provided(OSSL_FUNC_KEYMGMT_EXPORT,
                 [](Key* key, int, OSSL_CALLBACK* take, void* argument) {
                     return EVP_PKEY_export(key->get(), EVP_PKEY_PUBLIC_KEY, take, argument);
                 }),
        provided(OSSL_FUNC_KEYMGMT_EXPORT_TYPES, [](int) { return no_parameters; }),
        provided(OSSL_FUNC_KEYMGMT_GET_PARAMS,
                 [](Key* key, OSSL_PARAM* parameters) { return EVP_PKEY_get_params(key->get(), parameters); }),
        provided(OSSL_FUNC_KEYMGMT_GETTABLE_PARAMS, [](void*) { return no_parameters; }),
        provided(OSSL_FUNC_KEYMGMT_QUERY_OPERATION_NAME, [](int) { return external_name; }),
        {},
    };
    static const OSSL_ALGORITHM types[] = {
        {"RSA:rsaEncryption", "provider=vpn", functions}, {"EC:id-ecPublicKey", "provider=vpn", functions}, {}};
    return types;
}

struct ExternalSigning {
    EVP_PKEY* key = nullptr;
    std::string hash;
    bool pss = false;

    /// TLS names a salt length for PSS alone, and always that of the digest.
    int set(const OSSL_PARAM* parameters) {
        pss = pss || OSSL_PARAM_locate_const(parameters, OSSL_SIGNATURE_PARAM_PSS_SALTLEN) != nullptr;
        return 1;
    }

    int start(const char* hash_name, const Key& public_key) noexcept {
        *this = {public_key.get(), hash_name != nullptr ? hash_name : ""};
        return 1;
    }

    int sign(std::uint8_t* out, std::size_t& size, std::size_t room, Bytes message) const noexcept try {
        size = static_cast<std::size_t>(EVP_PKEY_get_size(key));
        if (out == nullptr) return 1;
        const Buffer signature = PausableHandshake::await_signature(key, hash, pss, message);
        if (signature.empty() || signature.size() > room) return 0;
        size = signature.size();
        std::ranges::copy(signature, out);
        return 1;
    } catch (const std::exception&) {  // It must not unwind through OpenSSL.
        return 0;
    }
};

const OSSL_ALGORITHM* provided_signatures() {
    using Self = ExternalSigning;
    static const OSSL_PARAM settable[] = {OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_PAD_MODE, nullptr, 0),
                                          OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_PSS_SALTLEN, nullptr, 0),
                                          OSSL_PARAM_END};
    static const OSSL_DISPATCH functions[] = {
        provided(OSSL_FUNC_SIGNATURE_NEWCTX, [](void*, const char*) { return new (std::nothrow) Self; }),
        provided(OSSL_FUNC_SIGNATURE_FREECTX, [](Self* self) { delete self; }),
        provided(OSSL_FUNC_SIGNATURE_DIGEST_SIGN_INIT,
                 [](Self* self, const char* hash, Key* key, const OSSL_PARAM*) { return self->start(hash, *key); }),
        provided(OSSL_FUNC_SIGNATURE_DIGEST_SIGN,
                 [](Self* self, std::uint8_t* out, std::size_t* size, std::size_t room, const std::uint8_t* message,
                    std::size_t length) {
                     return self->sign(out, *size, room, {message, length});
                 }),
        provided(OSSL_FUNC_SIGNATURE_SET_CTX_PARAMS,
                 [](Self* self, const OSSL_PARAM* parameters) { return self->set(parameters); }),
        provided(OSSL_FUNC_SIGNATURE_SETTABLE_CTX_PARAMS, [](void*, void*) { return settable; }),
        {},
    };
    static const OSSL_ALGORITHM signatures[] = {{external_name, "provider=vpn", functions}, {}};
    return signatures;
}

int start_key_provider(const OSSL_CORE_HANDLE*, const OSSL_DISPATCH*, const OSSL_DISPATCH** out, void**) {
    static const OSSL_DISPATCH functions[] = {
        provided(OSSL_FUNC_PROVIDER_QUERY_OPERATION,
                 [](void*, int operation, int* no_cache) -> const OSSL_ALGORITHM* {
                     *no_cache = 0;
                     if (operation == OSSL_OP_KEYMGMT) return provided_key_types();
                     return operation == OSSL_OP_SIGNATURE ? provided_signatures() : nullptr;
                 }),
        {},
    };
    *out = functions;
    return 1;
}

/// In a library context of its own, where nobody finds it who only asks for "RSA".
struct KeyProvider {
    Owned<OSSL_LIB_CTX, OSSL_LIB_CTX_free> library{ensured(OSSL_LIB_CTX_new())};
    Owned<OSSL_PROVIDER, OSSL_PROVIDER_unload> provider;

    KeyProvider() {
        ensure(OSSL_PROVIDER_add_builtin(library.get(), external_name, start_key_provider) == 1);
        provider.reset(ensured(OSSL_PROVIDER_load(library.get(), external_name)));
    }
};

}  // namespace

Key external_key_for(EVP_PKEY* public_key) {
    static const KeyProvider ours;
    const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context{
        ensured(EVP_PKEY_CTX_new_from_name(ours.library.get(), EVP_PKEY_get0_type_name(public_key), nullptr))};
    OSSL_PARAM parameters[] = {OSSL_PARAM_octet_string(external_name, public_key, 0), OSSL_PARAM_END};
    EVP_PKEY* key = nullptr;
    ensure(EVP_PKEY_fromdata_init(context.get()) == 1 &&
           EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_KEYPAIR, parameters) == 1);
    return Key{key};
}

}  // namespace vpn::crypto
