#include "app/names/name_service.hpp"

#include "core/base/log.hpp"
#include "platform/helper/host.hpp"

namespace vpn::app {

input::NamesServed NameService::follow(const effect::ServeNames& order) {
    if (order.address != address_) {
        stop();
        if (order.address && order.is_offered) start(*order.address, order.domain);
    }
    return {address_};
}

void NameService::stop() {
    forwarder_.reset();
    address_.reset();
}

void NameService::start(const IpAddress& address, const std::string& domain) try {
    std::vector<platform::Fd> sockets;
    host_.call(request::OpenNameSockets{address}, &sockets);
    forwarder_.emplace(
        io_, std::move(sockets.at(0)), std::move(sockets.at(1)),
        [this] { return host_.call(request::ListNameServers{}); }, find_client_, NameLimits{},
        domain.empty() ? nullptr : consult_);
    address_ = address;
    has_complained_ = false;
    if (!domain.empty()) return log::info("--name-server: answering for {} at {}", domain, address);
    log::info("--nat: answering the clients' DNS queries at {}", address);
} catch (const Error& error) {
    if (std::exchange(has_complained_, true)) return;
    if (!domain.empty()) {
        return log::warning("--name-server: no name in {} will resolve: {}, then reload", domain, error.what());
    }
    log::warning("--nat: clients get no DNS server: {}, or name one with --push \"dhcp-option DNS ADDRESS\"",
                 error.what());
}

}  // namespace vpn::app
