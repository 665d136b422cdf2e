#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <span>

#include "core/base/bytes.hpp"
#include "core/base/offloads.hpp"

namespace vpn::platform {

/// The system calls of the data path, so that a test can stand in for a kernel that refuses them.
/// Each returns its result or a negated errno, is repeated after EINTR, and never blocks.
class Kernel {
public:
    virtual ~Kernel() = default;
    static Kernel& real();

    virtual long read(int fd, MutableBytes into);
    virtual long write(int fd, std::span<const iovec> parts);
    virtual long send_stream(int socket, std::span<const iovec> parts);
    virtual long send_messages(int socket, std::span<mmsghdr> messages);
    virtual long receive_messages(int socket, std::span<mmsghdr> messages);
    virtual long accept(int listener);
    virtual long set_option(int socket, int level, int option, int value);
    virtual long set_tun_offloads(int queue, unsigned flags);
};

inline iovec to_iovec(Bytes bytes) {
    return {const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
}

/// Tells the first time that each errno is met, so that a fault which hits every packet costs one log line.
class FirstFailure {
public:
    bool operator()(int error) {
        return !seen_[static_cast<std::size_t>(error) % seen_.size()].exchange(true, std::memory_order_relaxed);
    }

private:
    std::array<std::atomic<bool>, 256> seen_{};
};

}  // namespace vpn::platform
