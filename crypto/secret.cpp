#include "crypto/secret.hpp"

#include <sodium.h>

#include <new>

namespace vpn::crypto {

void wipe(void* memory, std::size_t size) {
    sodium_memzero(memory, size);
}

bool equal_secrets(Bytes a, Bytes b) {
    return a.size() == b.size() && (a.empty() || sodium_memcmp(a.data(), b.data(), a.size()) == 0);
}

GuardedKey guard(const KeyBlock& key) {
    void* memory = sodium_init() >= 0 ? sodium_malloc(sizeof(KeyBlock)) : nullptr;
    if (memory == nullptr) throw std::bad_alloc{};
    auto* copy = new (memory) KeyBlock{key};
    sodium_mprotect_readonly(memory);
    // sodium_free lifts the protection and wipes, which is all that KeyBlock's destructor would do.
    return std::shared_ptr<KeyBlock>{copy, sodium_free};
}

}  // namespace vpn::crypto
