#include "app/tunnel/resolver.hpp"

#include <netdb.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <cstring>
#include <mutex>
#include <thread>

#include "core/base/text.hpp"
#include "platform/helper/host.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {

input::Resolved resolve_name(const effect::Resolve& order) {
    constexpr std::size_t most_addresses = 32;
    const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_DGRAM};
    addrinfo* first = nullptr;
    if (const int error = ::getaddrinfo(order.name.c_str(), nullptr, &hints, &first); error != 0) {
        return {order.ticket, {}, to_lower(::gai_strerror(error))};
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, ::freeaddrinfo};
    std::vector<IpAddress> addresses;
    for (const addrinfo* each = first; each && addresses.size() < most_addresses; each = each->ai_next) {
        platform::SocketAddress found;
        std::memcpy(found.get(), each->ai_addr, std::min(each->ai_addrlen, found.size()));
        const IpAddress address = found.endpoint().address;
        if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
    }
    return {order.ticket, std::move(addresses)};
}

struct Resolver::Mailbox {
    asio::io_context* io = nullptr;
    std::function<void(const input::Resolved&)> deliver;
    std::mutex mutex;
};

Resolver::Resolver(asio::io_context& io, platform::Host& host, std::function<void(const input::Resolved&)> deliver)
    : host_{host}, mailbox_{new Mailbox{&io, std::move(deliver)}} {}

Resolver::~Resolver() {
    const std::lock_guard lock{mailbox_->mutex};
    mailbox_->io = nullptr;
}

void Resolver::ask_around(const effect::Resolve& order) {
    const auto open_socket = [this](Family family) { return host_.open(request::OpenSockets{{.local = {{family}}}}); };
    const auto report = [this, ticket = order.ticket](const std::vector<IpAddress>& found) {
        const input::Resolved answer{ticket, found,
                                     found.empty() ? "DNS finds no address, in the tunnel or around it" : ""};
        const std::shared_ptr<Mailbox> mailbox = mailbox_;
        around_.erase(answer.ticket);
        mailbox->deliver(answer);
    };
    around_.try_emplace(order.ticket, *mailbox_->io, order.name, host_.call(request::SpareNameServers{}), open_socket,
                        report);
}

void Resolver::start(const effect::Resolve& order) {
    if (order.around) return ask_around(order);
    const auto report = [mailbox = mailbox_](const input::Resolved& found) {
        const std::lock_guard lock{mailbox->mutex};
        if (mailbox->io != nullptr) asio::post(*mailbox->io, [mailbox, found] { mailbox->deliver(found); });
    };
    try {
        std::thread{[report, order] { report(resolve_name(order)); }}.detach();
    } catch (const std::system_error&) {
        report({order.ticket, {}, "no thread can be started to look it up"});
    }
}

}  // namespace vpn::app
