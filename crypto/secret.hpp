#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "core/base/bytes.hpp"

namespace vpn::crypto {

void wipe(void* memory, std::size_t size);
/// Takes the same time wherever the two differ.
bool equal_secrets(Bytes a, Bytes b);

template <typename T>
struct WipingAllocator {
    using value_type = T;

    WipingAllocator() = default;
    template <typename Other>
    explicit WipingAllocator(const WipingAllocator<Other>& /*other*/) {}

    T* allocate(std::size_t count) { return std::allocator<T>{}.allocate(count); }
    void deallocate(T* memory, std::size_t count) {
        wipe(memory, count * sizeof(T));
        std::allocator<T>{}.deallocate(memory, count);
    }
    friend bool operator==(const WipingAllocator&, const WipingAllocator&) = default;
};

/// Containers whose heap memory is wiped when it is freed.
using SecretBuffer = std::vector<std::uint8_t, WipingAllocator<std::uint8_t>>;
using SecretText = std::basic_string<char, std::char_traits<char>, WipingAllocator<char>>;

/// One direction's keys. Each algorithm uses as much of the front of its field as it needs.
struct KeySlot {
    Bytes cipher;
    Bytes hmac;
};

/// OpenVPN's unit of key material: two slots, each of 64 cipher bytes and 64 HMAC bytes.
struct KeyBlock {
    static constexpr std::size_t size = 256;
    std::array<std::uint8_t, size> bytes{};

    KeyBlock() = default;
    /// A source shorter than a block leaves the rest zero.
    explicit KeyBlock(Bytes source) { std::copy_n(source.begin(), std::min(source.size(), size), bytes.begin()); }
    KeyBlock(const KeyBlock&) = default;
    KeyBlock& operator=(const KeyBlock&) = default;
    ~KeyBlock() { wipe(bytes.data(), size); }

    [[nodiscard]] KeySlot slot(int index) const {
        const Bytes half = Bytes{bytes}.subspan(index == 0 ? 0 : size / 2, size / 2);
        return {half.first(64), half.last(64)};
    }
};

/// A long-lived key: read-only, between guard pages, kept out of swap and core dumps, wiped with its last owner.
/// Each costs four pages, so keys that belong to one client stay in a plain KeyBlock.
using GuardedKey = std::shared_ptr<const KeyBlock>;

GuardedKey guard(const KeyBlock& key);

}  // namespace vpn::crypto
