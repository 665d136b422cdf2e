#pragma once

#include "core/base/address.hpp"

namespace vpn::platform {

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
