#include "crypto/secret.hpp"

#include <sodium.h>

namespace vpn::crypto {

void wipe(void* memory, std::size_t size) {
    sodium_memzero(memory, size);
}

bool equal_secrets(Bytes a, Bytes b) {
    return a.size() == b.size() && (a.empty() || sodium_memcmp(a.data(), b.data(), a.size()) == 0);
}

}  // namespace vpn::crypto
