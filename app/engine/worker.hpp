#pragma once

#include <optional>

#include "app/engine/inbox.hpp"
#include "app/engine/links.hpp"
#include "app/engine/loop.hpp"
#include "core/data/forwarder.hpp"
#include "core/data/moderator.hpp"
#include "platform/io/tun_device.hpp"
#include "platform/io/udp/udp_batch.hpp"

namespace vpn::app {

/// One thread of the data plane: it reads its share of the device's queues and of the links, and passes what it reads
/// through its own Forwarder. Each source gets one batch a turn, so that none can starve another.
/// The public methods are for other threads.
class Worker : private DeviceWriter {
public:
    struct Shared {
        Switchboard& switchboard;
        const LinkTable& links;
        const DeviceGate& gate;
        Inbox& inbox;
        bool moderates = true;
    };

    Worker(std::size_t index, const Shared& shared);
    ~Worker() override { stop(); }
    /// Workers post to each other, so all are stopped before any is destroyed.
    void stop() { thread_.stop(); }

    // These return when the change has been made.
    /// Null detaches. `attachment` names the device in the report of its loss.
    void set_device(platform::TunDevice* device, std::uint64_t attachment);
    void add_udp(LinkId link, platform::UdpSocket& socket);
    /// Also waits for any send on that link which this worker has begun.
    void remove_udp(LinkId link);

    // These return at once.
    void add_tcp(std::shared_ptr<TcpLink> link, Buffer leftover, std::size_t largest_packet);
    void flush_tcp(LinkId link);
    void close_tcp(LinkId link);
    void resume_device();
    void shed_memory();

    [[nodiscard]] std::uint64_t device_drops() const { return device_drops_.load(std::memory_order_relaxed); }

private:
    struct TcpReader {
        std::shared_ptr<TcpLink> link;
        TcpDeframer deframer;
        Buffer leftover;
        std::optional<Watch> watch;
        std::optional<Timer> linger;  ///< set once we have closed the link, and only its queue keeps it
    };

    std::size_t write(std::span<const DevicePacket> packets) override;
    void nap();
    void set_alarm();
    Watch::Next read_device();
    Watch::Next read_udp(LinkId link, platform::UdpSocket& socket);

    Watch::Next read_tcp(TcpReader& connection);
    void flush(TcpReader& connection);
    void end(TcpReader& connection, std::string reason);

    static constexpr std::size_t tcp_read_size = 128 << 10;

    std::size_t index_;
    Shared shared_;
    Moderator moderator_;
    WorkerThread thread_;
    LinkTransmitter transmitter_;
    Forwarder forwarder_;
    Timer alarm_;

    platform::TunDevice* device_ = nullptr;
    std::uint64_t attachment_ = 0;
    std::optional<Watch> device_watch_;
    std::atomic<std::uint64_t> device_drops_ = 0;
    std::unordered_map<LinkId, Watch> udp_watches_;
    std::unordered_map<LinkId, TcpReader> connections_;

    platform::TunBatch device_batch_;
    platform::UdpBatch udp_batch_;
    std::array<Arrival, platform::UdpBatch::max_slots> arrivals_;
    platform::PageBuffer tcp_buffer_{tcp_prefix_size + max_tcp_packet + tcp_read_size};
};

}  // namespace vpn::app
