#include "crypto/guarded_key.hpp"

#include <sodium.h>

#include <new>

namespace vpn::crypto {

GuardedKey guard(const KeyBlock& key) {
    void* memory = sodium_init() >= 0 ? sodium_malloc(sizeof(KeyBlock)) : nullptr;
    if (memory == nullptr) throw std::bad_alloc{};
    auto* copy = new (memory) KeyBlock{key};
    sodium_mprotect_readonly(memory);
    // sodium_free lifts the protection and wipes, which is all that KeyBlock's destructor would do.
    return std::shared_ptr<KeyBlock>{copy, sodium_free};
}

}  // namespace vpn::crypto
