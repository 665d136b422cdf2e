#include "platform/io/buffers.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <new>

namespace vpn::platform {
namespace {

// Large enough for a fast link, a dead neighbour's packets, and our time off the CPU. SendBacklog, not the size of the
// send buffer, keeps the delay short on a slow link.
constexpr SocketBuffers udp_default_buffers{.send = 2 << 20, .receive = 4 << 20};

int size_socket_buffer(int socket, int option, int forcing_option, int size) {
    if (size > 0 && ::setsockopt(socket, SOL_SOCKET, forcing_option, &size, sizeof size) != 0) {
        ::setsockopt(socket, SOL_SOCKET, option, &size, sizeof size);
    }
    int doubled = 0;  // the kernel adds as much again for its own bookkeeping
    socklen_t length = sizeof doubled;
    ::getsockopt(socket, SOL_SOCKET, option, &doubled, &length);
    return doubled / 2;
}

}  // namespace

PageBuffer::PageBuffer(std::size_t size) {
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc{};
    ::madvise(start, size, MADV_NOHUGEPAGE);  // or the first byte written could cost two megabytes
    bytes_ = {static_cast<std::uint8_t*>(start), size};
}

PageBuffer::~PageBuffer() {
    ::munmap(bytes_.data(), bytes_.size());
}

void PageBuffer::discard_from(std::size_t offset) {
    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    const MutableBytes rest = bytes_.subspan(std::min((offset + page - 1) / page * page, bytes_.size()));
    ::madvise(rest.data(), rest.size(), MADV_DONTNEED);
}

void trim_heap() {
#ifdef __GLIBC__
    ::malloc_trim(0);
#endif
}

SocketBuffers size_socket_buffers(int socket, Transport transport, SocketBuffers wanted) {
    if (transport == Transport::udp) {
        if (wanted.send == 0) wanted.send = udp_default_buffers.send;
        if (wanted.receive == 0) wanted.receive = udp_default_buffers.receive;
    }
    return {.send = size_socket_buffer(socket, SO_SNDBUF, SO_SNDBUFFORCE, wanted.send),
            .receive = size_socket_buffer(socket, SO_RCVBUF, SO_RCVBUFFORCE, wanted.receive)};
}

}  // namespace vpn::platform
