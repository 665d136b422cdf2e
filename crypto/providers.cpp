#include "crypto/providers.hpp"

#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

#include <ctime>

#include "crypto/openssl.hpp"

namespace vpn::crypto {

void load_providers() {
    static const auto legacy = [] {
        ensure(OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr) == 1);
        // Without the legacy module, its ciphers are simply not found.
        Owned<OSSL_PROVIDER, OSSL_PROVIDER_unload> loaded{
            OSSL_PROVIDER_try_load(nullptr, "legacy", /*retain_fallbacks=*/1)};
        ERR_clear_error();
        ensure(RAND_status() == 1);
        tzset();  // The C library reads the time zone at the first date conversion, even of one in UTC.
        return loaded;
    }();
}

}  // namespace vpn::crypto
