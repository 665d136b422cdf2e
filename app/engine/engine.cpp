#include "app/engine/engine.hpp"

#include <sched.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <map>

#include "app/engine/listener.hpp"
#include "app/engine/worker.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {

/// Shared with the call that is delivering events, if there is one, since a handler may destroy the engine.
class Engine::Parts : public std::enable_shared_from_this<Parts> {
public:
    Parts(asio::io_context& control, const EngineOptions& options, EngineHandlers handlers)
        : control_{control},
          options_{options},
          kernel_{options.kernel != nullptr ? *options.kernel : platform::Kernel::real()},
          handlers_{std::move(handlers)} {}

    void start(Switchboard& switchboard) {
        for (std::size_t index = 0; index < std::max<std::size_t>(options_.threads, 1); ++index) {
            workers_.push_back(std::make_unique<Worker>(
                index, Worker::Shared{switchboard, links_, gate_, inbox_, options_.moderates}));
        }
    }

    void stop() {
        for (const auto& worker : workers_) worker->stop();
        workers_.clear();
        listeners_.clear();
        udp_links_.clear();
        links_.clear();
        device_.reset();
    }

    void set_device(std::unique_ptr<platform::TunDevice> device) {
        ++attachment_;
        std::swap(device_, device);
        for (const auto& worker : workers_) worker->set_device(device_.get(), attachment_);
    }

    void attach_device(std::vector<platform::Fd> queues) {
        set_device(nullptr);
        queues.resize(std::min(queues.size(), workers_.size()));  // a queue that nobody read would swallow flows
        set_device(std::make_unique<platform::TunDevice>(std::move(queues), options_.offloads, kernel_));
    }

    LinkId add_udp(std::vector<platform::Fd> descriptors, UdpRole role) {
        descriptors.resize(std::min(descriptors.size(), workers_.size()));
        const platform::UdpOptions options{options_.offloads, role == UdpRole::listen, role == UdpRole::dial};
        UdpLink::Sockets sockets;
        for (platform::Fd& descriptor : descriptors) {
            sockets.push_back(std::make_unique<platform::UdpSocket>(std::move(descriptor), options, kernel_));
        }
        const LinkId id = next_link();
        const auto link = udp_links_[id] = std::make_shared<UdpLink>(std::move(sockets));
        links_.add(id, link);
        for (std::size_t i = 0; i < link->sockets().size(); ++i) workers_[i]->add_udp(id, *link->sockets()[i]);
        return id;
    }

    Path add_tcp(platform::Fd socket, Bytes leftover) {
        return add_stream(platform::TcpStream{std::move(socket), kernel_}, leftover);
    }

    Path add_stream(platform::TcpStream stream, Bytes leftover) {
        const LinkId id = next_link();
        Worker& worker = owner_of(id);
        const auto link = std::make_shared<TcpLink>(id, std::move(stream), options_.single_peer ? &gate_ : nullptr,
                                                    [&worker, id] { worker.flush_tcp(id); });
        links_.add(id, link);
        worker.add_tcp(link, to_buffer(leftover), options_.largest_tcp_packet);
        return link->path();
    }

    LinkId add_tcp_listener(platform::Fd socket, std::function<bool(const Endpoint&)> admits) {
        const LinkId id = next_link();
        listeners_.try_emplace(id, control_, std::move(socket), kernel_,
                               [this, admits = std::move(admits)](platform::Fd connection) {
                                   const auto keep = shared_from_this();
                                   platform::TcpStream stream{std::move(connection), kernel_};
                                   if (!admits || admits(platform::remote_endpoint(stream.descriptor())))
                                       notify(handlers_.link_up, add_stream(std::move(stream), {}));
                               });
        return id;
    }

    void shed_memory() {
        for (const auto& worker : workers_) worker->shed_memory();
        platform::trim_heap();
    }

    void close_link(LinkId id) {
        listeners_.erase(id);
        if (!links_.remove(id)) return;
        if (const auto udp = udp_links_.extract(id)) {
            for (const auto& worker : workers_) worker->remove_udp(id);
            past_receive_drops_ += udp.mapped()->receive_drops();
        } else {
            owner_of(id).close_tcp(id);
        }
    }

    Transmitter& transmitter() { return transmitter_; }

    [[nodiscard]] platform::Offloads offloads() const {
        platform::Offloads offloads = device_ ? device_->offloads() : platform::Offloads::none();
        for (const auto& [id, link] : udp_links_) {
            offloads.gso |= link->sockets().front()->gso();
            offloads.gro |= link->sockets().front()->gro();
        }
        return offloads;
    }

    [[nodiscard]] EngineDrops drops() const {
        EngineDrops drops{transmitter_.dropped(), past_receive_drops_, 0, inbox_.dropped_packets()};
        for (const auto& worker : workers_) {
            drops.link_send += worker->send_drops();
            drops.device_write += worker->device_drops();
        }
        for (const auto& [id, link] : udp_links_) drops.link_receive += link->receive_drops();
        return drops;
    }

private:
    /// Unique in the process, because a switchboard may outlive one engine and meet the next.
    static LinkId next_link() {
        static std::atomic<LinkId> last = 0;
        return ++last;
    }

    Worker& owner_of(LinkId connection) { return *workers_[connection % workers_.size()]; }
    [[nodiscard]] bool is_open(LinkId link) const { return links_.find(link) != nullptr; }

    template <typename Handler, typename... Arguments>
    static void notify(const Handler& handler, const Arguments&... arguments) {
        if (handler) handler(arguments...);
    }

    void wake_control() {
        asio::post(control_, [weak = weak_from_this()] {
            const auto self = weak.lock();
            if (!self) return;
            for (const EngineEvent& event : self->inbox_.take()) {
                if (self->workers_.empty()) return;  // stopped
                std::visit([&](const auto& what) { self->deliver(what); }, event);
            }
        });
    }

    void deliver(const QueuedPacket& packet) {
        if (is_open(packet.path.link)) notify(handlers_.control_packet, packet.path, Bytes{packet.bytes});
    }
    void deliver(const LinkDown& down) {
        if (links_.remove(down.path.link)) notify(handlers_.link_down, down.path.link, down.reason);
    }
    void deliver(const Notice& notice) {
        if (notice.kind != Notice::Kind::moved || is_open(notice.path.link)) notify(handlers_.notice, notice);
    }
    void deliver(const PortClosed& closed) {
        if (is_open(closed.link)) notify(handlers_.port_closed, closed.link);
    }
    void deliver(const DeviceLost& lost) {
        if (lost.attachment != attachment_) return;
        set_device(nullptr);
        notify(handlers_.device_lost);
    }
    static void deliver(const WorkerFailed& failed) { std::rethrow_exception(failed.error); }

    void resume_device() {
        for (const auto& worker : workers_) worker->resume_device();
    }

    asio::io_context& control_;
    EngineOptions options_;
    platform::Kernel& kernel_;
    EngineHandlers handlers_;

    Inbox inbox_{[this] { wake_control(); }};
    DeviceGate gate_{[this] { resume_device(); }};
    LinkTable links_;
    LinkTransmitter transmitter_{links_, control_sender};
    std::map<LinkId, std::shared_ptr<UdpLink>> udp_links_;
    std::map<LinkId, Listener> listeners_;
    std::uint64_t past_receive_drops_ = 0;
    std::unique_ptr<platform::TunDevice> device_;
    std::uint64_t attachment_ = 0;
    std::vector<std::unique_ptr<Worker>> workers_;
};

Engine::Engine(asio::io_context& control, Switchboard& switchboard, const EngineOptions& options,
               EngineHandlers handlers)
    : parts_{std::make_shared<Parts>(control, options, std::move(handlers))} {
    parts_->start(switchboard);
}

Engine::~Engine() {
    parts_->stop();
}

std::size_t Engine::automatic_threads() {
    // Debian's units allow ten tasks, and the control thread, the helper and the scripts need theirs.
    constexpr int most = 4;
    cpu_set_t allowed;
    if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return most;  // more CPUs than the set can name
    return static_cast<std::size_t>(std::clamp(CPU_COUNT(&allowed), 1, most));
}

void Engine::attach_device(std::vector<platform::Fd> queues) {
    parts_->attach_device(std::move(queues));
}

void Engine::detach_device() {
    parts_->set_device(nullptr);
}

LinkId Engine::add_udp(std::vector<platform::Fd> sockets, UdpRole role) {
    return parts_->add_udp(std::move(sockets), role);
}

Path Engine::add_tcp(platform::Fd socket, Bytes leftover) {
    return parts_->add_tcp(std::move(socket), leftover);
}

LinkId Engine::add_tcp_listener(platform::Fd socket, std::function<bool(const Endpoint&)> admits) {
    return parts_->add_tcp_listener(std::move(socket), std::move(admits));
}

void Engine::close_link(LinkId link) {
    parts_->close_link(link);
}

void Engine::shed_memory() {
    parts_->shed_memory();
}

Transmitter& Engine::transmitter() {
    return parts_->transmitter();
}

platform::Offloads Engine::offloads() const {
    return parts_->offloads();
}

EngineDrops Engine::drops() const {
    return parts_->drops();
}

}  // namespace vpn::app
