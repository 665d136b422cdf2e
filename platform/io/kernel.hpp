#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <span>

#include "core/base/bytes.hpp"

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

}  // namespace vpn::platform
