#include "crypto/providers.hpp"

#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

#include <ctime>

#include "crypto/openssl.hpp"

namespace vpn::crypto {
namespace {

class LoadedProviders {
public:
    LoadedProviders() {
        ensure(OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr) == 1);
        // Without the legacy module, its ciphers are simply not found.
        legacy_.reset(OSSL_PROVIDER_try_load(nullptr, "legacy", /*retain_fallbacks=*/1));
        ERR_clear_error();
        ensure(RAND_status() == 1);
        tzset();  // The C library reads the time zone at the first date conversion, even of one in UTC.
    }

private:
    Owned<OSSL_PROVIDER, OSSL_PROVIDER_unload> legacy_;
};

}  // namespace

void load_providers() {
    static const LoadedProviders providers;
}

}  // namespace vpn::crypto
