#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/data/path.hpp"
#include "platform/io/tcp_stream.hpp"
#include "platform/io/udp/udp_socket.hpp"

namespace vpn::app {

/// Who is sending: a worker's index, or this.
inline constexpr std::size_t control_sender = ~std::size_t{0};

/// The sending half of a link, which all threads share.
class Link {
public:
    virtual ~Link() = default;
    virtual SendResult send(std::size_t sender, const Path& path, std::span<const Run> runs) = 0;
    [[nodiscard]] virtual std::size_t route_mtu(const Path& /*path*/) const { return 0; }
    virtual std::size_t unsent() { return 0; }
};

class UdpLink : public Link {
public:
    using Sockets = std::vector<std::unique_ptr<platform::UdpSocket>>;

    explicit UdpLink(Sockets sockets) : sockets_{std::move(sockets)} {}

    [[nodiscard]] const Sockets& sockets() const { return sockets_; }
    [[nodiscard]] std::uint64_t receive_drops() const;
    SendResult send(std::size_t sender, const Path& path, std::span<const Run> runs) override;
    [[nodiscard]] std::size_t route_mtu(const Path& path) const override;

private:
    Sockets sockets_;
};

/// Keeps the workers from reading the device while a single peer's stream is backed up.
class DeviceGate {
public:
    /// `opened` is called on the thread that releases the last hold.
    explicit DeviceGate(std::function<void()> opened) : opened_{std::move(opened)} {}

    [[nodiscard]] bool is_open() const { return holds_.load(std::memory_order_relaxed) == 0; }
    void hold() { ++holds_; }
    void release() {
        if (--holds_ == 0) opened_();
    }

private:
    std::function<void()> opened_;
    std::atomic<int> holds_ = 0;
};

class TcpLink : public Link {
public:
    /// What a server keeps for a client that is slow to read, beyond the kernel's buffer.
    static constexpr std::size_t queue_limit = 128 << 10;
    /// With a gate, the queue takes what the workers had read before it closed. This only guards against the absurd.
    static constexpr std::size_t gated_queue_limit = 4 << 20;
    /// Extra room for the control thread, so that a transfer cannot keep a key from being renewed.
    static constexpr std::size_t control_reserve = 96 << 10;

    /// `gate` may be null. `needs_flush` is called, on the sender's thread, when bytes begin to wait or writing fails.
    TcpLink(LinkId id, platform::TcpStream stream, DeviceGate* gate, std::function<void()> needs_flush);

    [[nodiscard]] const Path& path() const { return path_; }
    [[nodiscard]] int descriptor() const { return stream_.descriptor(); }
    SendResult send(std::size_t sender, const Path& path, std::span<const Run> runs) override;
    std::size_t unsent() override;

    // For the one worker that looks after the connection.
    platform::TcpStream::Read read(MutableBytes into) { return stream_.read(into); }
    struct Flushed {
        bool all = false;
        int error = 0;
    };
    Flushed flush();
    /// Drops whatever is sent from now on.
    void shut();

private:
    void set_holding(bool holding);

    std::mutex mutex_;
    platform::TcpStream stream_;
    Path path_;
    DeviceGate* gate_;
    std::function<void()> needs_flush_;
    bool flush_asked_ = false;
    bool holding_ = false;
    bool shut_ = false;
};

/// The open links. The control thread changes it, and any thread may read it.
class LinkTable {
public:
    void add(LinkId id, std::shared_ptr<Link> link);
    /// Returns whether it was there.
    bool remove(LinkId id);
    /// Null if there is none.
    [[nodiscard]] std::shared_ptr<Link> find(LinkId id) const;

private:
    mutable std::mutex mutex_;
    std::unordered_map<LinkId, std::shared_ptr<Link>> links_;
};

/// One sender's way onto the links.
class LinkTransmitter : public Transmitter {
public:
    LinkTransmitter(const LinkTable& links, std::size_t sender) : links_{links}, sender_{sender} {}

    SendResult send(const Path& path, std::span<const Run> runs) override;
    std::size_t route_mtu(const Path& path) override;
    std::size_t unsent(const Path& path) override;

private:
    const LinkTable& links_;
    std::size_t sender_;
};

}  // namespace vpn::app
