#include "app/ops/management_service.hpp"

#include <sys/socket.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>

#include "app/ops/logging.hpp"
#include "core/status/management_dialogue.hpp"
#include "platform/helper/host.hpp"

namespace vpn::app {
namespace {

constexpr std::size_t most_queued_log_lines = 1000;

platform::Fd listen_for_management(platform::Host& host, const ManagementConfig& config) {
    if (config.address) return listen_on_tcp(host, *config.address);
    // Other users get as far as connecting only where something then checks who they are.
    const bool checked = config.password || !config.client_user.empty() || !config.client_group.empty();
    return host.open(request::ListenUnix{config.socket_path, checked});
}

LineServer::Gate management_gate(const ManagementCallers& callers) {
    if (!callers.uid && !callers.gid) return {};
    return [uid = callers.uid, gid = callers.gid](int socket) {
        ucred caller{};
        socklen_t size = sizeof caller;
        const bool welcome = ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &size) == 0 &&
                             caller.uid == uid.value_or(caller.uid) && caller.gid == gid.value_or(caller.gid);
        if (!welcome) {
            log::limited(log::Level::warning,
                         "refused a management client of uid {} and gid {}; see management-client-user and -group",
                         caller.uid, caller.gid);
        }
        return welcome;
    };
}

}  // namespace

platform::Fd listen_on_tcp(platform::Host& host, const Endpoint& address) {
    return host.open(request::OpenSockets{
        {.transport = Transport::tcp, .local = address, .listen = true, .dual_stack = true, .for_tunnel = false}});
}

ManagementService::ManagementService(asio::io_context& io, platform::Host& host, ControlledProcess& process,
                                     const ManagementConfig& config, int status_format,
                                     const ManagementCallers& callers)
    : io_{io},
      management_{process, config, status_format},
      ticker_{io, [this] { tick(); }},
      server_{io, listen_for_management(host, config), [this](Caller& caller) { return greet(caller); },
              management_gate(callers)} {
    set_log_tap([this](log::Level level, std::string_view text) { queue_log_line(level, text); });
}

ManagementService::~ManagementService() {
    set_log_tap({});
    deliver_log_lines();
}

std::unique_ptr<Dialogue> ManagementService::greet(Caller& caller) {
    if (ticker_.deadline() == never) ticker_.set_after(1s);
    return std::make_unique<ManagementDialogue>(management_, caller);
}

void ManagementService::tick() {
    management_.tick();
    if (management_.has_callers()) ticker_.set_after(1s);
}

void ManagementService::queue_log_line(log::Level level, std::string_view text) {
    const std::scoped_lock lock{log_mutex_};
    if (log_lines_.size() == most_queued_log_lines) return;
    log_lines_.emplace_back(level, text);
    if (log_lines_.size() > 1) return;
    asio::post(io_, [this, alive = std::weak_ptr{alive_}] {
        if (!alive.expired()) deliver_log_lines();
    });
}

void ManagementService::deliver_log_lines() {
    decltype(log_lines_) lines;
    {
        const std::scoped_lock lock{log_mutex_};
        lines.swap(log_lines_);
    }
    for (const auto& [level, text] : lines) management_.logged(level, text);
}

}  // namespace vpn::app
