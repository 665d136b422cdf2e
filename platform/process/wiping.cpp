#include "platform/process/wiping.hpp"

#include <malloc.h>

#include <array>
#include <cstring>

namespace vpn::platform {
namespace {

[[gnu::noinline]] void wipe_stack() {
    std::array<char, std::size_t{64} << 10> below;
    ::explicit_bzero(below.data(), sizeof below);
}

}  // namespace

void repeat_wiping_stack(const std::function<bool()>& turn) {
    do wipe_stack();
    while (turn());
}

}  // namespace vpn::platform

// A sanitizer needs its own. The library's operator new takes from malloc, and its other forms of delete come here,
// but for those of over-aligned types, which must wipe themselves.
#ifndef VPN_SANITIZED
void operator delete(void* memory) noexcept {  // NOLINT(misc-new-delete-overloads)
    if (memory == nullptr) return;
    ::explicit_bzero(memory, ::malloc_usable_size(memory));
    ::free(memory);
}

// Plugins and modules come here too, and in other programs a wrong size of theirs does no harm.
void operator delete(void* memory, std::size_t /*size*/) noexcept {
    operator delete(memory);
}
#endif
