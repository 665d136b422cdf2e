#include "platform/process/pipe.hpp"

#include <sys/socket.h>

#include <cstring>

#include "platform/files.hpp"

namespace vpn::platform {
namespace {

struct DescriptorSpace {
    alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(Pipe::max_fds * sizeof(int))> bytes{};
};

void attach_descriptors(msghdr& header, DescriptorSpace& space, const std::vector<Fd>& fds) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = CMSG_SPACE(fds.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(fds.size() * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    for (std::size_t i = 0; i < fds.size(); ++i) {
        const int fd = fds[i].get();
        std::memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
    }
}

void detach_descriptors(const msghdr& header, std::vector<Fd>& fds) {
    const cmsghdr* rights = CMSG_FIRSTHDR(&header);
    if (rights == nullptr || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS) return;
    for (std::size_t offset = 0; CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
        int fd = -1;
        std::memcpy(&fd, CMSG_DATA(rights) + offset, sizeof fd);
        fds.emplace_back(fd);
    }
}

}  // namespace

std::pair<Pipe, Pipe> Pipe::make_pair() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw os_error("open a socket pair");
    return {Pipe{Fd{ends[0]}}, Pipe{Fd{ends[1]}}};
}

bool Pipe::send(const Message& message) {
    if (message.bytes.size() > max_bytes || message.fds.size() > max_fds) {
        throw os_error("pass a message to another process", EMSGSIZE);
    }
    std::array<std::uint8_t, 4> length{};
    store32(length.data(), static_cast<std::uint32_t>(message.bytes.size()));
    return send_part(length, message.fds) && send_part(message.bytes, {});
}

std::optional<Message> Pipe::receive() {
    Message message;
    std::array<std::uint8_t, 4> length{};
    if (!receive_part(length, message.fds) || load32(length.data()) > max_bytes) return std::nullopt;
    message.bytes.resize(load32(length.data()));
    if (!receive_part(message.bytes, message.fds)) return std::nullopt;
    return message;
}

bool Pipe::send_part(Bytes bytes, const std::vector<Fd>& fds) {
    DescriptorSpace space;
    for (bool first = true; !bytes.empty();) {
        iovec data{const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
        msghdr header{.msg_iov = &data, .msg_iovlen = 1};
        if (first && !fds.empty()) attach_descriptors(header, space, fds);
        const ssize_t count = uninterrupted([&] { return ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL); });
        if (count < 0) return false;
        bytes = bytes.subspan(static_cast<std::size_t>(count));
        first = false;
    }
    return true;
}

bool Pipe::receive_part(MutableBytes out, std::vector<Fd>& fds) {
    DescriptorSpace space;
    while (!out.empty()) {
        iovec data{out.data(), out.size()};
        msghdr header{
            .msg_iov = &data, .msg_iovlen = 1, .msg_control = space.bytes.data(), .msg_controllen = space.bytes.size()};
        const ssize_t count = uninterrupted([&] { return ::recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC); });
        if (count <= 0) return false;
        detach_descriptors(header, fds);
        if (fds.size() > max_fds) return false;
        out = out.subspan(static_cast<std::size_t>(count));
    }
    return true;
}

}  // namespace vpn::platform
