#pragma once

#include "core/base/bytes.hpp"

namespace vpn::platform {

/// A large buffer that costs memory only where it has been written.
class PageBuffer {
public:
    explicit PageBuffer(std::size_t size);
    PageBuffer(const PageBuffer&) = delete;
    PageBuffer& operator=(const PageBuffer&) = delete;
    ~PageBuffer();

    [[nodiscard]] MutableBytes bytes() const { return bytes_; }
    /// Gives back the pages that lie wholly beyond `offset`.
    void discard_from(std::size_t offset);

private:
    MutableBytes bytes_;
};

/// Gives back the heap's free pages, which the C library would keep.
void trim_heap();

}  // namespace vpn::platform
