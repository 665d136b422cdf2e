#include "app/engine/engine.hpp"
#include "core/base/format.hpp"

#include <netinet/udp.h>

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <atomic>

#include "core/data/path.hpp"
#include "core/data/switchboard.hpp"
#include "platform/clock.hpp"
#include "platform/io/tun.hpp"
#include "tests/unit/support/private_network.hpp"

using namespace vpn;
using namespace vpn::app;
using namespace vpn::test;
using platform::Fd;

namespace {

/// An engine in a network of its own, whose peer is played by the test with plain sockets.
struct EngineBench {
    PrivateNetwork network;
    LoggedLines logged;
    FaultyKernel kernel;
    asio::io_context control;
    asio::executor_work_guard<asio::io_context::executor_type> keep_running{control.get_executor()};
    Switchboard switchboard;

    std::vector<std::pair<Path, Buffer>> packets;
    std::vector<Path> links_up;
    std::vector<std::string> links_down;
    int closed_ports = 0;
    int devices_lost = 0;
    std::function<void()> after_packet = [] {};
    std::atomic<int> reads = 0;
    std::atomic<int> calls = 0;  ///< for hooks to count in
    std::optional<Engine> engine;

    const Buffer hello{0x38, 1, 2, 3};  ///< has a control opcode

    void start(EngineOptions options = {}) {
        options.kernel = &kernel;
        kernel.on_read = [this] { return ++reads, 0; };
        engine.emplace(control, switchboard, options, [this](const Input& news) {
            if (const auto* up = std::get_if<input::Accepted>(&news)) links_up.push_back(up->path);
            if (const auto* down = std::get_if<input::LinkDown>(&news)) links_down.push_back(down->reason);
            if (std::holds_alternative<input::PortClosed>(news)) ++closed_ports;
            if (std::holds_alternative<input::DeviceLost>(news)) ++devices_lost;
            if (const auto* packet = std::get_if<input::Packet>(&news)) {
                packets.emplace_back(packet->path, to_buffer(packet->bytes));
                after_packet();
            }
        });
    }

    template <typename Condition>
    void run_until(Condition done) {
        const Instant deadline = platform::now() + std::chrono::milliseconds{patience_ms};
        while (!done() && platform::now() < deadline) control.run_one_for(1ms);
        REQUIRE(done());
    }

    static std::vector<Fd> udp_sockets(std::size_t count = 1) {
        std::vector<Fd> sockets;
        while (sockets.size() < count) sockets.push_back(bound_socket("0.0.0.0:1194"));
        return sockets;
    }

    /// Returns the test's end of a new connection.
    Fd connect(Path& path, Bytes leftover = {}) {
        const Fd listener = bound_socket("127.0.0.1:2000", SOCK_STREAM);
        path = engine->add_tcp(connected_socket("127.0.0.1:2000"), leftover);
        return Fd{::accept(listener.get(), nullptr, nullptr)};
    }

    void attach_device(std::size_t queues = 1) {
        platform::Tun tun = platform::open_tun({.name = "tun0", .queues = queues});
        shell(
            "echo 1 >/proc/sys/net/ipv6/conf/tun0/disable_ipv6; ip address add 10.5.0.1/24 dev tun0;"
            "ip link set tun0 up");
        engine->attach_device(std::move(tun.queues));
    }

    /// With no cipher and no digest, a tunnel packet is the inner packet itself.
    void add_clear_peer(const Path& path) {
        switchboard.set_options({.format = WireFormat::static_key});
        const auto peer =
            switchboard.add_peer({.format = WireFormat::static_key, .cipher = "none", .digest = "none"}, path);
        peer->install_key(0, crypto::KeyBlock{}, 0, 0);
        peer->send_with(0);
        switchboard.set_default_peer(peer);
    }

    /// Turns a tunnel packet round, which leaves its checksums right.
    static Buffer reflected(Buffer packet, std::size_t size) {
        const auto addresses = packet.end() - static_cast<std::ptrdiff_t>(size + 8 + 8);
        std::swap_ranges(addresses, addresses + 4, addresses + 4);
        return packet;
    }
};

Buffer framed(Bytes packet) {
    Buffer frame;
    Writer{frame}.u16(static_cast<std::uint16_t>(packet.size())).bytes(packet);
    return frame;
}

Buffer read_to_end(int socket) {
    Buffer all;
    for (Buffer more = receive(socket); !more.empty(); more = receive(socket)) Writer{all}.bytes(more);
    return all;
}

void write_stream(int socket, Bytes data) {
    REQUIRE(::write(socket, data.data(), data.size()) == std::ssize(data));
}

}  // namespace

TEST_SUITE("engine" * doctest::skip(lacks_network_privilege())) {
    TEST_CASE_FIXTURE(EngineBench, "control packets reach the control thread from every worker, and can be answered") {
        start({.threads = 3});
        const LinkId link = engine->add_udp(udp_sockets(3), UdpRole::listen);
        std::vector<Fd> peers;
        for (int port = 2000; port < 2030; ++port) {
            peers.push_back(bound_socket(fmt::format("127.0.0.1:{}", port)));
            send_to(peers.back().get(), "127.0.0.9:1194", hello);
        }
        run_until([&] { return packets.size() == peers.size(); });
        for (const auto& [path, packet] : packets) {
            CHECK(path.link == link);
            CHECK(path.local == IpAddress::parse("127.0.0.9"));
            CHECK(send_packet(engine->transmitter(), path, packet).dropped == 0);
        }
        for (const Fd& peer : peers) CHECK(receive(peer.get()) == hello);
    }

    TEST_CASE_FIXTURE(EngineBench,
                      "a closed link frees its port at once, reports nothing more, and drops what is sent") {
        start({.threads = 2});
        const LinkId link = engine->add_udp(udp_sockets(2), UdpRole::listen);
        const Fd peer = bound_socket("127.0.0.1:2000");
        for (int i = 0; i < 10; ++i) send_to(peer.get(), "127.0.0.1:1194", hello);
        after_packet = [&] { engine->close_link(link); };
        run_until([&] { return !packets.empty(); });
        shell("! grep -q :04AA /proc/thread-self/net/udp");
        control.poll();
        CHECK(packets.size() == 1);
        CHECK(send_packet(engine->transmitter(), packets[0].first, hello).dropped == 1);
    }

    TEST_CASE_FIXTURE(EngineBench, "a handler may destroy the engine") {
        start();
        engine->add_udp(udp_sockets(), UdpRole::listen);
        const Fd peer = bound_socket("127.0.0.1:2000");
        for (int i = 0; i < 10; ++i) send_to(peer.get(), "127.0.0.1:1194", hello);
        after_packet = [&] { engine.reset(); };
        run_until([&] { return !engine; });
        control.poll();
        CHECK(packets.size() == 1);
    }

    TEST_CASE_FIXTURE(EngineBench, "a dialling link reports a closed port and carries on") {
        start();
        const Path path{engine->add_udp(udp_sockets(), UdpRole::dial), Transport::udp, endpoint_of("127.0.0.1:2000")};
        // Repeated, as a client would: even on loopback, a busy kernel may discard an ICMP error.
        run_until([&] {
            send_packet(engine->transmitter(), path, hello);
            return closed_ports == 1;
        });
        send_to(bound_socket("127.0.0.1:2000").get(), "127.0.0.1:1194", hello);
        run_until([&] { return !packets.empty(); });
        CHECK(packets[0].first == path);
    }

    TEST_CASE_FIXTURE(EngineBench, "a worker's exception surfaces on the control thread") {
        kernel.on_receive = [](int, std::span<mmsghdr>) -> long { throw std::length_error{"no memory"}; };
        start();
        engine->add_udp(udp_sockets(), UdpRole::listen);
        CHECK_THROWS_AS(control.run_for(20s), std::length_error);
    }

    TEST_CASE_FIXTURE(EngineBench, "a stream's packets arrive whole across any cut, and before its end") {
        start();
        Buffer stream = framed(hello);
        Writer{stream}.bytes(framed(hello)).bytes(framed(hello));
        Path path;
        Fd peer = connect(path, Bytes{stream}.first(7));
        run_until([&] { return packets.size() == 1; });
        write_stream(peer.get(), Bytes{stream}.subspan(7));
        peer = {};
        run_until([&] { return !links_down.empty(); });
        CHECK(packets == std::vector(3, std::pair{path, hello}));
        CHECK(links_down == std::vector<std::string>{"connection closed by peer"});
    }

    TEST_CASE_FIXTURE(EngineBench, "a stream that announces too long a packet is closed") {
        start({.largest_tcp_packet = 2000});
        Path path;
        const Fd peer = connect(path);
        write_stream(peer.get(), bytes_of("GET / HTTP/1.1\r\n"));
        run_until([&] { return !links_down.empty(); });
        CHECK(links_down[0].starts_with("bad packet length"));
        CHECK(receive(peer.get()).empty());
    }

    TEST_CASE_FIXTURE(EngineBench, "a failed write ends the connection") {
        kernel.on_send_stream = [](int, std::span<const iovec>) { return -ETIMEDOUT; };
        start();
        Path path;
        const Fd peer = connect(path);
        CHECK(send_packet(engine->transmitter(), path, hello).dropped == 1);
        run_until([&] { return !links_down.empty(); });
        CHECK(links_down[0] == "connection timed out");
    }

    TEST_CASE_FIXTURE(EngineBench, "the queue for a peer that does not read is bounded, and is still sent on closing") {
        start();
        Path path;
        const Fd peer = connect(path);
        const Buffer packet = numbered_bytes(1000);
        Buffer expected;
        while (send_packet(engine->transmitter(), path, packet).dropped == 0) {
            Writer{expected}.bytes(framed(packet));
            REQUIRE(expected.size() < 8 << 20);
        }
        engine->close_link(path.link);
        CHECK(read_to_end(peer.get()) == expected);
        control.poll();
        CHECK(links_down.empty());
    }

    TEST_CASE_FIXTURE(EngineBench, "a closed connection whose queue will not go is let go all the same") {
        kernel.on_send_stream = [](int, std::span<const iovec>) { return -EAGAIN; };
        start();
        Path path;
        const Fd peer = connect(path);
        send_packet(engine->transmitter(), path, hello);
        engine->close_link(path.link);
        CHECK(read_to_end(peer.get()).empty());
    }

    TEST_CASE_FIXTURE(EngineBench, "a listener outlasts a lack of descriptors without spinning") {
        int attempts = 0;
        kernel.on_accept = [&] { return ++attempts <= 3 ? -EMFILE : 0; };
        start({.threads = 2});
        const Instant began = platform::now();
        const LinkId listener = engine->add_tcp_listener(bound_socket("0.0.0.0:1194", SOCK_STREAM));
        const Fd peer = connected_socket("127.0.0.1:1194");
        run_until([&] { return !links_up.empty(); });
        CHECK(platform::now() - began >= 300ms);
        CHECK(logged.count("cannot accept") == 1);

        engine->close_link(listener);
        write_stream(peer.get(), framed(hello));
        run_until([&] { return !packets.empty(); });
        CHECK(packets[0].first == links_up[0]);
    }

    TEST_CASE_FIXTURE(EngineBench, "a deleted device is reported once, is read no more, and can be replaced") {
        start({.threads = 2});
        attach_device(2);
        CHECK(engine->offloads().tso);
        shell("ip link delete tun0");
        run_until([&] { return devices_lost > 0; });
        CHECK_FALSE(engine->offloads().tso);
        control.run_for(50ms);
        CHECK(devices_lost == 1);
        CHECK(reads < 10);

        attach_device(2);
        engine->detach_device();
        shell("! ip link show tun0 2>/dev/null");
        control.poll();
        CHECK(devices_lost == 1);
    }

    TEST_CASE_FIXTURE(EngineBench, "inner datagrams cross both ways, whatever becomes of merging") {
        bool refuse_merged = false;
        EngineOptions options{.threads = 2};
        SUBCASE("with offloads") {}
        SUBCASE("without") {
            options.offloads = Offloads::none();
        }
        SUBCASE("when the device refuses merged packets") {
            refuse_merged = true;
        }
        kernel.on_write = [&](std::span<const iovec> parts) {
            const bool merged = static_cast<const std::uint8_t*>(parts[0].iov_base)[1] != 0;
            return merged && refuse_merged && ++calls > 0 ? -EINVAL : 0;
        };
        start(options);
        attach_device(2);
        add_clear_peer({engine->add_udp(udp_sockets(), UdpRole::dial), Transport::udp, endpoint_of("127.0.0.1:2000")});
        const Fd application = bound_socket("10.5.0.1:7");
        const Fd peer = bound_socket("127.0.0.1:2000");
        const Buffer data = numbered_bytes(8 * 500);
        REQUIRE(kernel.set_option(application.get(), SOL_UDP, UDP_SEGMENT, 500) == 0);

        for (int round = 0; round < 2; ++round) {
            send_to(application.get(), "10.5.0.2:7", data);
            Buffer run;
            for (int i = 0; i < 8; ++i) Writer{run}.bytes(reflected(receive(peer.get()), 500));
            REQUIRE(kernel.set_option(peer.get(), SOL_UDP, UDP_SEGMENT, static_cast<int>(run.size() / 8)) == 0);
            send_to(peer.get(), "127.0.0.1:1194", run);
            Buffer echoed;
            for (int i = 0; i < 8; ++i) Writer{echoed}.bytes(receive(application.get()));
            CHECK(echoed == data);
        }
        const int refusals = refuse_merged && engine->offloads().uso ? 1 : 0;
        CHECK(calls == refusals);
        CHECK(logged.count("refuses merged packets") == refusals);
        CHECK(engine->drops().device_write == 0);

        send_to(application.get(), "10.5.0.2:7", Bytes{data}.first(100));
        const Buffer last = reflected(receive(peer.get()), 100);
        shell("ip link set tun0 down");
        send_to(peer.get(), "127.0.0.1:1194", last);
        run_until([&] { return engine->drops().device_write == 1; });
    }

    TEST_CASE_FIXTURE(EngineBench, "behind a backed-up stream, one peer's packets wait and a server's are dropped") {
        bool single_peer = false;
        SUBCASE("server") {}
        SUBCASE("single peer") {
            single_peer = true;
        }
        shell("cd /proc/sys/net/ipv4; echo 4096 4096 4096 | tee tcp_rmem >tcp_wmem");
        start({.single_peer = single_peer});
        attach_device();
        Path path;
        const Fd peer = connect(path);
        add_clear_peer(path);
        const Fd application = bound_socket("10.5.0.1:7");
        const Buffer data = numbered_bytes(1400);
        constexpr int count = 400;  // more than a server queues, and fewer than the device does
        for (int i = 0; i < count; ++i) send_to(application.get(), "10.5.0.2:7", data);

        if (single_peer) {
            control.run_for(50ms);
            CHECK(reads < count / 2);
        } else {
            run_until([&] { return switchboard.totals().dropped(Drop::send_failed) > 0; });
        }
        CHECK(send_packet(engine->transmitter(), path, hello).dropped == 0);

        Buffer stream;
        std::size_t frames = 0;
        while (frames + switchboard.totals().dropped(Drop::send_failed) < count + 1) {
            if (readable(peer.get(), 10)) Writer{stream}.bytes(receive(peer.get()));
            frames = 0;
            for (MutableBytes rest = stream; !pop_frame(rest).empty();) ++frames;
        }
        CHECK((switchboard.totals().dropped(Drop::send_failed) == 0) == single_peer);
    }
}
