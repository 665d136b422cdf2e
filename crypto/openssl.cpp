#include "crypto/openssl.hpp"

#include <openssl/err.h>

#include "core/base/error.hpp"

namespace vpn::crypto {

std::string take_openssl_error() {
    const char* reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason != nullptr ? reason : "no reason given";
}

void ensure(bool succeeded) {
    if (!succeeded) throw Error{"OpenSSL failed: " + take_openssl_error(), "check free memory and openssl.cnf"};
}

}  // namespace vpn::crypto
