#include "platform/process/wiping.hpp"

#include <malloc.h>

#include <array>
#include <cstring>

namespace vpn::platform {
namespace {

[[gnu::noinline]] void wipe_stack() {
    std::array<char, std::size_t{64} << 10> below;
    ::explicit_bzero(below.data(), below.size());
}

}  // namespace

void repeat_wiping_stack(const std::function<bool()>& turn) {
    do wipe_stack();
    while (turn());
}

}  // namespace vpn::platform

// A sanitizer needs its own. The library's operator new takes from malloc, and its other forms of delete come here.
#ifndef VPN_SANITIZED
void operator delete(void* memory, std::size_t size) noexcept {
    if (memory == nullptr) return;
    ::explicit_bzero(memory, size);
    ::free(memory);
}

void operator delete(void* memory) noexcept {  // NOLINT(misc-new-delete-overloads)
    operator delete(memory, ::malloc_usable_size(memory));
}
#endif
