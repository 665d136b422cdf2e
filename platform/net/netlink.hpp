#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <string>

#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn::platform {

template <typename Plain>
Bytes bytes_of_value(const Plain& value) {
    return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

/// The start of `bytes` as a kernel structure, zero where they run out.
template <typename Plain>
Plain value_of_bytes(Bytes bytes) {
    Plain value{};
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
    return value;
}

/// A request under construction: the family's own header, then attributes.
class NetlinkRequest {
public:
    template <typename Header>
    NetlinkRequest(int type, int flags, const Header& header) : NetlinkRequest{type, flags} {
        append(bytes_of_value(header));
    }

    NetlinkRequest& bytes(int type, Bytes value);
    NetlinkRequest& text(int type, const std::string& value);
    NetlinkRequest& u32(int type, std::uint32_t value) { return bytes(type, bytes_of_value(value)); }
    /// In network byte order, as nftables wants.
    NetlinkRequest& be32(int type, std::uint32_t value);
    /// What follows, up to the matching end(), goes inside this attribute.
    NetlinkRequest& nest(int type);
    NetlinkRequest& end();
    NetlinkRequest& append(Bytes raw);

    [[nodiscard]] Bytes message() const { return message_; }

private:
    NetlinkRequest(int type, int flags);

    Buffer message_;
    std::vector<std::size_t> open_nests_;
};

class NetlinkAttributes {
public:
    explicit NetlinkAttributes(Bytes bytes) : bytes_{bytes} {}

    /// Each comes whole, with its header and padding.
    void for_each(const std::function<void(int type, Bytes whole)>& visit) const;
    /// Empty if absent.
    [[nodiscard]] Bytes find(int type) const;
    [[nodiscard]] std::uint32_t u32(int type) const { return value_of_bytes<std::uint32_t>(find(type)); }
    [[nodiscard]] std::string text(int type) const;
    [[nodiscard]] std::optional<IpAddress> address(int type) const;

private:
    Bytes bytes_;
};

struct NetlinkMessage {
    int type = 0;
    Bytes payload;

    template <typename Header>
    [[nodiscard]] std::pair<Header, NetlinkAttributes> parse() const {
        return {value_of_bytes<Header>(payload),
                NetlinkAttributes{payload.subspan(std::min(sizeof(Header), payload.size()))}};
    }
};

using NetlinkHandler = std::function<void(const NetlinkMessage&)>;

/// A socket that the kernel sends the news of these groups to. Empty, with errno set, if it refuses.
Fd subscribe_to_netlink(int protocol, std::initializer_list<unsigned> groups);
/// Passes on all that such a socket holds. False if messages were lost, which might have said anything.
bool drain_netlink(const Fd& subscription, const NetlinkHandler& handler);

/// Asks the kernel of the current network namespace. The requests go as one datagram, which is how nftables takes a
/// transaction, and whatever comes back, be it one answer or a whole dump, goes to `handler`. Returns 0, or the errno
/// of the first refusal.
int ask_netlink(int protocol, const std::vector<NetlinkRequest>& requests, const NetlinkHandler& handler = {});
/// One request to rtnetlink.
int ask_kernel(const NetlinkRequest& request, const NetlinkHandler& handler = {});

}  // namespace vpn::platform
