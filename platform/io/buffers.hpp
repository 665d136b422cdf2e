#pragma once

#include "core/base/address.hpp"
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

/// In bytes. Zero chooses for the transport: UDP gets room for the bursts that
/// offloads make, and TCP keeps the kernel's own tuning.
struct SocketBuffers {
    int send = 0;
    int receive = 0;
};

/// Call while privileged, which lifts the system's cap, and for TCP before connecting or listening.
/// Returns what the kernel granted. Every other option of a tunnel socket is set when the engine is given it.
SocketBuffers size_socket_buffers(int socket, Transport transport, SocketBuffers wanted = {});

}  // namespace vpn::platform
