#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

/// What this layer's own sources need to use OpenSSL safely.
namespace vpn::crypto {

template <auto release>
struct Release {
    template <typename T>
    void operator()(T* object) const {
        release(object);
    }
};
template <typename T, auto release>
using Owned = std::unique_ptr<T, Release<release>>;

/// OpenSSL's words for the first error it has queued. Empties the queue.
std::string take_openssl_error();

/// For calls that fail only for lack of memory or in a broken installation. Throws an Error.
void ensure(bool succeeded);

template <typename T>
T* ensured(T* object) {
    ensure(object != nullptr);
    return object;
}

}  // namespace vpn::crypto
