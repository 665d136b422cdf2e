#pragma once

#include <map>

#include "app/engine/inbox.hpp"
#include "app/engine/links.hpp"
#include "app/engine/listener.hpp"
#include "platform/io/tun_device.hpp"

namespace vpn {
class Switchboard;
}

namespace vpn::app {

class Worker;

/// Called on the control thread, never from inside a call to the engine. It may call the engine or destroy it.
/// It is given a Packet, a Notice, PortClosed, and:
///   Accepted    close that connection if it does not authenticate in time
///   LinkDown    that connection is closed already
///   DeviceLost  the device is detached already
/// Nothing is reported about a link after close_link() or LinkDown.
using EngineHandler = std::function<void(const Input&)>;

struct EngineOptions {
    std::size_t threads = 1;
    Offloads offloads;      ///< those that may be used
    bool moderates = true;  ///< workers may nap (see Moderator) and thin acknowledgements (see Merger)
    /// For a tunnel with one peer: stop reading the device while a TCP link is backed up. Otherwise each link's
    /// queue is bounded, and what does not fit is dropped.
    bool single_peer = false;
    /// A TCP connection that announces a longer packet is closed. It bounds what a stalled one can make us keep.
    std::size_t largest_tcp_packet = 65535;
    platform::Kernel* kernel = &platform::Kernel::real();
};

enum class UdpRole : std::uint8_t {
    dial,    ///< paths have no local address, so sending follows the host's addresses; closed ports are reported
    listen,  ///< paths carry the address that was reached, and replies leave from it
};

/// Packets lost outside the protocol, since the engine started.
struct EngineDrops {
    std::uint64_t link_receive = 0;  ///< the socket's buffer overflowed, or a datagram was cut short
    std::uint64_t device_write = 0;
    std::uint64_t control_queue = 0;  ///< control packets that came faster than the control thread took them
};

/// Moves packets between the device and the links on worker threads, which run from construction to destruction.
/// Each has its own loop, device queue and UDP socket, and a Forwarder between them. What is not data goes through the
/// bounded Inbox to the control thread, and there to the handler.
/// Call it from the control thread only. The context and the switchboard must outlive it.
class Engine {
public:
    Engine(asio::io_context& control, Switchboard& switchboard, const EngineOptions& options, EngineHandler handler);
    ~Engine();

    /// The number of workers for a server that was given no --threads.
    static std::size_t automatic_threads();

    /// Takes the queues of platform::open_tun, at most one per worker, and switches the offloads on.
    /// Replaces any device attached before.
    void attach_device(std::vector<platform::Fd> queues);
    /// Returns once the queues are closed.
    void detach_device() { set_device(nullptr); }

    /// Takes unconnected sockets: one, or one per worker bound to the same port with SO_REUSEPORT.
    /// Packets from a peer of a dialling link come with Path{link, Transport::udp, remote}.
    LinkId add_udp(std::vector<platform::Fd> sockets, UdpRole role);
    /// Takes a connected socket, and any bytes of the tunnel that were read from it already (after a proxy's reply).
    /// Returns the path that its packets will come with.
    Path add_tcp(platform::Fd socket, Bytes leftover = {});
    /// Takes a listening socket. Closing it leaves the connections that it accepted. Those that `admits` says no to
    /// are closed unread.
    LinkId add_tcp_listener(platform::Fd socket, std::function<bool(const Endpoint&)> admits = {});
    /// A UDP socket or a listener is closed on return. A connection is first given a moment to send what it has
    /// queued. An unknown id is ignored.
    void close_link(LinkId link);

    /// Gives the system what past bursts left in the workers' receive buffers, and what the heap has free.
    void shed_memory();

    /// Sends at once, from any thread. What is sent to a closed link is dropped.
    Transmitter& transmitter() { return transmitter_; }

    /// Those in force now, for the device and the UDP links that are attached.
    [[nodiscard]] Offloads offloads() const;
    [[nodiscard]] EngineDrops drops() const;

private:
    Worker& owner_of(LinkId connection) { return *workers_[connection % workers_.size()]; }
    void set_device(std::unique_ptr<platform::TunDevice> device);
    void resume_device();
    void wake_control();
    void deliver(const EngineEvent& event, const EngineHandler& handler);

    asio::io_context& control_;
    EngineOptions options_;
    /// Shared with a call of it, since it may destroy the engine.
    const std::shared_ptr<const EngineHandler> handler_;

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

}  // namespace vpn::app
