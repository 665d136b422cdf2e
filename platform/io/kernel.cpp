#include "platform/io/kernel.hpp"

#include <linux/if_tun.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

#include "platform/fd.hpp"

namespace vpn::platform {
namespace {

template <typename Call>
long result_or_errno(Call call) {
    const long result = uninterrupted(call);
    return result >= 0 ? result : -errno;
}

}  // namespace

Kernel& Kernel::real() {
    static Kernel kernel;
    return kernel;
}

long Kernel::read(int fd, MutableBytes into) {
    return result_or_errno([&] { return ::read(fd, into.data(), into.size()); });
}

long Kernel::write(int fd, std::span<const iovec> parts) {
    return result_or_errno([&] { return ::writev(fd, parts.data(), static_cast<int>(parts.size())); });
}

long Kernel::send_stream(int socket, std::span<const iovec> parts) {
    msghdr message{.msg_iov = const_cast<iovec*>(parts.data())};
    message.msg_iovlen = parts.size();  // its type depends on the C library
    return result_or_errno([&] { return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL); });
}

long Kernel::send_messages(int socket, std::span<mmsghdr> messages) {
    const auto count = static_cast<unsigned>(messages.size());
    return result_or_errno([&] { return ::sendmmsg(socket, messages.data(), count, MSG_DONTWAIT); });
}

long Kernel::receive_messages(int socket, std::span<mmsghdr> messages) {
    const auto count = static_cast<unsigned>(messages.size());
    return result_or_errno([&] { return ::recvmmsg(socket, messages.data(), count, MSG_DONTWAIT, nullptr); });
}

long Kernel::accept(int listener) {
    return result_or_errno([&] { return ::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

long Kernel::set_option(int socket, int level, int option, int value) {
    return result_or_errno([&] { return ::setsockopt(socket, level, option, &value, sizeof value); });
}

long Kernel::set_tun_offloads(int queue, unsigned flags) {
    return result_or_errno([&] { return ::ioctl(queue, TUNSETOFFLOAD, static_cast<unsigned long>(flags)); });
}

}  // namespace vpn::platform
