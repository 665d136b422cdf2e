#include "platform/net/netlink.hpp"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <cerrno>

namespace vpn::platform {
namespace {

/// The kernel never puts more in one datagram.
constexpr std::size_t largest_netlink_datagram = 32768;

constexpr std::size_t netlink_aligned(std::size_t size) {
    return (size + 3) & ~std::size_t{3};
}

void split_netlink_messages(Bytes datagram, const NetlinkHandler& handler) {
    while (datagram.size() >= sizeof(nlmsghdr)) {
        const auto header = value_of_bytes<nlmsghdr>(datagram);
        if (header.nlmsg_len < sizeof header || header.nlmsg_len > datagram.size()) return;
        handler({header.nlmsg_type, datagram.first(header.nlmsg_len).subspan(sizeof header)});
        datagram = datagram.subspan(std::min(netlink_aligned(header.nlmsg_len), datagram.size()));
    }
}

}  // namespace

NetlinkRequest::NetlinkRequest(int type, int flags) {
    append(bytes_of_value(nlmsghdr{.nlmsg_type = static_cast<std::uint16_t>(type),
                                   .nlmsg_flags = static_cast<std::uint16_t>(flags | NLM_F_REQUEST)}));
}

NetlinkRequest& NetlinkRequest::append(Bytes raw) {
    Writer{message_}.bytes(raw);
    message_.resize(netlink_aligned(message_.size()));
    const auto length = static_cast<std::uint32_t>(message_.size());
    std::memcpy(message_.data(), &length, sizeof length);
    return *this;
}

NetlinkRequest& NetlinkRequest::bytes(int type, Bytes value) {
    const nlattr header{static_cast<std::uint16_t>(sizeof(nlattr) + value.size()), static_cast<std::uint16_t>(type)};
    return append(bytes_of_value(header)).append(value);
}

NetlinkRequest& NetlinkRequest::text(int type, const std::string& value) {
    return bytes(type, bytes_of({value.c_str(), value.size() + 1}));
}

NetlinkRequest& NetlinkRequest::be32(int type, std::uint32_t value) {
    std::array<std::uint8_t, 4> field{};
    store32(field.data(), value);
    return bytes(type, field);
}

NetlinkRequest& NetlinkRequest::nest(int type) {
    open_nests_.push_back(message_.size());
    return bytes(type | NLA_F_NESTED, {});
}

NetlinkRequest& NetlinkRequest::end() {
    const auto length = static_cast<std::uint16_t>(message_.size() - open_nests_.back());
    std::memcpy(&message_[open_nests_.back()], &length, sizeof length);
    open_nests_.pop_back();
    return *this;
}

void NetlinkAttributes::for_each(const std::function<void(int, Bytes)>& visit) const {
    for (Bytes rest = bytes_; rest.size() >= sizeof(nlattr);) {
        const auto header = value_of_bytes<nlattr>(rest);
        if (header.nla_len < sizeof header || header.nla_len > rest.size()) break;
        const Bytes whole = rest.first(std::min(netlink_aligned(header.nla_len), rest.size()));
        visit(header.nla_type & NLA_TYPE_MASK, whole);
        rest = rest.subspan(whole.size());
    }
}

Bytes NetlinkAttributes::find(int type) const {
    Bytes value;
    for_each([&](int each, Bytes whole) {
        if (each == type && value.empty())
            value = whole.first(value_of_bytes<nlattr>(whole).nla_len).subspan(sizeof(nlattr));
    });
    return value;
}

std::string NetlinkAttributes::text(int type) const {
    const std::string_view value = text_of(find(type));
    return std::string{value.substr(0, value.find('\0'))};
}

std::optional<IpAddress> NetlinkAttributes::address(int type) const {
    const Bytes value = find(type);
    if (value.size() != 4 && value.size() != 16) return std::nullopt;
    return IpAddress::from_bytes(value);
}

Fd subscribe_to_netlink(int protocol, std::initializer_list<unsigned> groups) {
    Fd socket{::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol)};
    sockaddr_nl address{.nl_family = AF_NETLINK};
    for (const unsigned group : groups) address.nl_groups |= 1U << (group - 1);
    if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
    return socket;
}

bool drain_netlink(const Fd& subscription, const NetlinkHandler& handler) {
    std::array<std::uint8_t, 8192> datagram{};
    for (bool complete = true;;) {
        const ssize_t size = ::recv(subscription.get(), datagram.data(), datagram.size(), 0);
        if (size >= 0) {
            split_netlink_messages(Bytes{datagram}.first(static_cast<std::size_t>(size)), handler);
        } else if (errno == ENOBUFS) {
            complete = false;
        } else {
            return complete;
        }
    }
}

int ask_netlink(int protocol, const std::vector<NetlinkRequest>& requests, const NetlinkHandler& handler) {
    Buffer datagram;
    for (const NetlinkRequest& request : requests) Writer{datagram}.bytes(request.message());
    const Fd socket{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol)};
    if (!socket || ::send(socket.get(), datagram.data(), datagram.size(), 0) < 0) return errno;

    int refusal = 0;
    const auto take = [&](const NetlinkMessage& answer) {
        if (answer.type == NLMSG_ERROR || answer.type == NLMSG_DONE) {
            if (refusal == 0) refusal = static_cast<int>(-value_of_bytes<unsigned>(answer.payload));
        } else if (handler) {
            handler(answer);
        }
    };
    // The kernel handles a request inside send(), and queues the next part of a dump inside recv(). So an empty queue
    // means that all has been said, and no refusal means success.
    datagram.resize(largest_netlink_datagram);
    for (;;) {
        const ssize_t size = ::recv(socket.get(), datagram.data(), datagram.size(), MSG_DONTWAIT);
        if (size < 0) return refusal != 0 || errno == EAGAIN ? refusal : errno;
        split_netlink_messages(Bytes{datagram}.first(static_cast<std::size_t>(size)), take);
    }
}

int ask_kernel(const NetlinkRequest& request, const NetlinkHandler& handler) {
    return ask_netlink(NETLINK_ROUTE, {request}, handler);
}

}  // namespace vpn::platform
