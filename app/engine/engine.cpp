#include "app/engine/engine.hpp"

#include <sched.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>

#include "app/engine/worker.hpp"
#include "core/base/events.hpp"
#include "core/base/log.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

/// Unique in the process, because a switchboard may outlive one engine and meet the next.
LinkId next_link() {
    static std::atomic<LinkId> last = 0;
    return ++last;
}

}  // namespace

Engine::Engine(asio::io_context& control, Switchboard& switchboard, const EngineOptions& options, EngineHandler handler)
    : control_{control}, options_{options}, handler_{std::make_shared<EngineHandler>(std::move(handler))} {
    const Worker::Shared shared{switchboard, links_, gate_, inbox_, options.moderates};
    for (std::size_t index = 0; index < std::max<std::size_t>(options.threads, 1); ++index) {
        workers_.push_back(std::make_unique<Worker>(index, shared));
    }
}

Engine::~Engine() {
    for (const auto& worker : workers_) worker->stop();
}

std::size_t Engine::automatic_threads() {
    // Debian's units allow ten tasks, and the control thread, the helper and the scripts need theirs.
    constexpr int most = 4;
    cpu_set_t allowed;
    if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return most;  // more CPUs than the set can name
    return static_cast<std::size_t>(std::clamp(CPU_COUNT(&allowed), 1, most));
}

void Engine::attach_device(std::vector<platform::Fd> queues) {
    detach_device();
    queues.resize(std::min(queues.size(), workers_.size()));  // a queue that nobody read would swallow flows
    set_device(std::make_unique<platform::TunDevice>(std::move(queues), options_.offloads, *options_.kernel));
}

void Engine::set_device(std::unique_ptr<platform::TunDevice> device) {
    ++attachment_;
    std::swap(device_, device);
    for (const auto& worker : workers_) worker->set_device(device_.get(), attachment_);
}

void Engine::resume_device() {
    for (const auto& worker : workers_) worker->resume_device();
}

LinkId Engine::add_udp(std::vector<platform::Fd> sockets, UdpRole role) {
    sockets.resize(std::min(sockets.size(), workers_.size()));
    const platform::UdpOptions options{options_.offloads, role == UdpRole::listen, role == UdpRole::dial};
    UdpLink::Sockets prepared;
    for (platform::Fd& socket : sockets) {
        prepared.push_back(std::make_unique<platform::UdpSocket>(std::move(socket), options, *options_.kernel));
    }
    const LinkId id = next_link();
    const auto link = udp_links_[id] = std::make_shared<UdpLink>(std::move(prepared));
    links_.add(id, link);
    for (std::size_t i = 0; i < link->sockets().size(); ++i) workers_[i]->add_udp(id, *link->sockets()[i]);
    return id;
}

Path Engine::add_tcp(platform::Fd socket, Bytes leftover) {
    const LinkId id = next_link();
    Worker& worker = owner_of(id);
    const auto link =
        std::make_shared<TcpLink>(id, platform::TcpStream{std::move(socket), *options_.kernel},
                                  options_.single_peer ? &gate_ : nullptr, [&worker, id] { worker.flush_tcp(id); });
    links_.add(id, link);
    worker.add_tcp(link, to_buffer(leftover), options_.largest_tcp_packet);
    return link->path();
}

LinkId Engine::add_tcp_listener(platform::Fd socket, std::function<bool(const Endpoint&)> admits) {
    const auto accepted = [this, admits = std::move(admits)](platform::Fd connection) {
        if (admits && !admits(platform::remote_endpoint(connection.get()))) return;
        const auto handler = handler_;
        (*handler)(input::Accepted{add_tcp(std::move(connection))});
    };
    return listeners_.try_emplace(next_link(), control_, std::move(socket), *options_.kernel, accepted).first->first;
}

void Engine::close_link(LinkId link) {
    listeners_.erase(link);
    if (!links_.remove(link)) return;
    if (const auto udp = udp_links_.extract(link)) {
        for (const auto& worker : workers_) worker->remove_udp(link);
        past_receive_drops_ += udp.mapped()->receive_drops();
    } else {
        owner_of(link).close_tcp(link);
    }
}

void Engine::shed_memory() {
    for (const auto& worker : workers_) worker->shed_memory();
    platform::trim_heap();
}

Offloads Engine::offloads() const {
    Offloads offloads = device_ ? device_->offloads() : Offloads::none();
    for (const auto& [id, link] : udp_links_) {
        offloads.gso |= link->sockets().front()->gso();
        offloads.gro |= link->sockets().front()->gro();
    }
    return offloads;
}

EngineDrops Engine::drops() const {
    EngineDrops drops{.link_receive = past_receive_drops_, .control_queue = inbox_.dropped_packets()};
    for (const auto& worker : workers_) drops.device_write += worker->device_drops();
    for (const auto& [id, link] : udp_links_) drops.link_receive += link->receive_drops();
    return drops;
}

void Engine::wake_control() {
    asio::post(control_, [this, alive = std::weak_ptr{handler_}] {
        if (alive.expired()) return;
        for (const EngineEvent& event : inbox_.take()) {
            if (const auto handler = alive.lock()) deliver(event, *handler);
        }
    });
}

void Engine::deliver(const EngineEvent& event, const EngineHandler& handler) {
    std::visit(Overloaded{
                   [&](const QueuedPacket& packet) {
                       if (links_.find(packet.path.link)) handler(input::Packet{packet.path, packet.bytes});
                   },
                   [&](const LinkDown& down) {
                       if (!links_.remove(down.link)) return;
                       log::limited(log::Level::detail, "the TCP connection ended: {}", down.reason);
                       handler(down);
                   },
                   [&](const Notice& notice) {
                       if (notice.kind != Notice::Kind::moved || links_.find(notice.path.link)) handler(notice);
                   },
                   [&](const PortClosed& closed) {
                       if (links_.find(closed.link)) handler(closed);
                   },
                   [&](const DeviceLost& lost) {
                       if (lost.attachment != attachment_) return;
                       detach_device();
                       handler(input::DeviceLost{});
                   },
                   [](const WorkerFailed& failed) { std::rethrow_exception(failed.error); },
               },
               event);
}

}  // namespace vpn::app
