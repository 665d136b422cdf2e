#include <doctest/doctest.h>

#include "core/client/static_peering.hpp"
#include "core/client/tls_client.hpp"
#include "tests/unit/support/packets.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

namespace vpn::test {
namespace {

/// Drives a Peering without a Tunnel. If it dials, it does so once.
class PeeringNode final : public Node {
public:
    PeeringNode(Internet& internet, Profile its_profile, const Endpoint& at = {ip("198.51.0.1"), 1194})
        : Node{internet, at, std::move(its_profile)}, credentials_{profile.config->credentials} {
        const Peering::Wiring wiring{*profile.config, *profile.keys, switchboard, *this, simulated_boot_time};
        if (profile.config->mode == Mode::static_key) {
            peering = std::make_unique<StaticPeering>(wiring, now());
        } else {
            peering = std::make_unique<TlsClient>(wiring, credentials_);
        }
        if (profile.config->dials()) peering->handle_dialled(path_to(server_endpoint), 0, now());
    }

    ~PeeringNode() override { peering.reset(); }  // before the credentials

    void handle_timeout() override { peering->handle_timeout(now()); }
    [[nodiscard]] Instant next_timeout() const override { return peering->next_timeout(); }
    std::size_t route_mtu(const Path& /*path*/) override { return link_mtu; }

    /// The largest outer packet that TCP makes at present.
    std::size_t outer_tcp_size(Internet& internet) {
        std::size_t largest = 0;
        auto tap = std::exchange(internet.tap, [&](Datagram& datagram) {
            largest = std::max(largest, datagram.bytes.size() + 28);
            return false;
        });
        send_inner(PacketSpec{.payload = Buffer(1460)}.build());
        internet.tap = std::move(tap);
        return largest;
    }

    std::size_t link_mtu = 0;
    std::unique_ptr<Peering> peering;

private:
    void handle_packet(const Path& path, Bytes packet) override { peering->handle_packet(path, packet, now()); }
    void handle_notice(const Notice& notice) override { peering->handle_notice(notice, now()); }

    Credentials credentials_;
};

const std::string static_listener = "--secret key --cipher AES-256-CBC --ifconfig 10.8.0.1 10.8.0.2";
const std::string static_dialler = "--secret key --cipher AES-256-CBC --ifconfig 10.8.0.2 10.8.0.1 --remote 192.0.2.1";

/// Two ends that have been connected for a second.
struct PathBench {
    explicit PathBench(bool is_static, const std::string& client_flags = "")
        : server{internet, is_static ? static_listener : tls_server, server_endpoint},
          client{internet, (is_static ? static_dialler : tls_client()) + client_flags} {
        internet.run_for(1s);
    }

    void narrow_to(std::size_t mtu) {
        internet.tap = [mtu](Datagram& datagram) { return datagram.bytes.size() + 28 <= mtu; };
    }
    bool is_checked_within(Duration limit) {
        return internet.run_until([&] { return client.peering->is_path_checked(); }, limit);
    }
    /// Within a cipher block.
    bool tcp_is_cut_to(std::size_t mtu) { return mtu - client.outer_tcp_size(internet) < 16; }
    bool tcp_is_whole() { return client.outer_tcp_size(internet) > 1500; }

    Internet internet;
    TunnelNode server;
    PeeringNode client;
};

/// Runs the test case once with TLS and once with a static key.
bool with_either_key() {
    bool is_static = false;
    SUBCASE("TLS") {}
    SUBCASE("static key") {
        is_static = true;
    }
    return is_static;
}

TEST_CASE("a path is checked in one round trip, each time it is asked") {
    PathBench bench{with_either_key()};
    for (int time = 0; time < 3; ++time) {
        CHECK(bench.client.peering->is_path_checked());
        bench.client.peering->check_path(bench.internet.now());
        CHECK_FALSE(bench.is_checked_within(19ms));
        CHECK(bench.is_checked_within(1ms));
    }
}

TEST_CASE("a check of a dead path goes on until it is answered, and then stops") {
    PathBench bench{with_either_key()};
    bench.internet.loss = 1;
    bench.client.peering->check_path(bench.internet.now());
    CHECK_FALSE(bench.is_checked_within(4s));
    bench.internet.loss = 0;
    CHECK(bench.is_checked_within(2100ms));

    bench.internet.run_for(100ms);
    int sent = 0;
    bench.internet.tap = [&](Datagram& /*datagram*/) { return ++sent > 0; };
    bench.internet.run_for(3s);
    CHECK(sent == 0);
}

TEST_CASE("a path is not checked before the peer has answered at all") {
    Internet internet;
    PeeringNode client{internet, with_either_key() ? static_dialler : tls_client()};
    client.peering->check_path(internet.now());
    CHECK_FALSE(internet.run_until([&] { return client.peering->is_path_checked(); }, 2s));
}

TEST_CASE("a static-key end that cannot draw an answer counts its path as checked") {
    Internet internet;
    const PeeringNode listener{internet, static_listener, server_endpoint};
    listener.peering->check_path(internet.now());
    CHECK(listener.peering->is_path_checked());

    PeeringNode dialler{internet, static_dialler + " --mssfix 0"};
    const std::size_t largest_ping = 100;
    internet.tap = [&](Datagram& datagram) {
        return datagram.to == server_endpoint || datagram.bytes.size() < largest_ping;
    };
    internet.run_for(50ms);
    listener.peering->handle_network_change(internet.now());  // it pings
    REQUIRE(internet.run_until([&] { return dialler.peering->is_path_checked(); }, 1s));
    dialler.peering->check_path(internet.now());
    CHECK(dialler.peering->is_path_checked());
}

TEST_CASE("the route's MTU counts at once after a change of network, and no probe exceeds it") {
    PathBench bench{with_either_key()};
    REQUIRE(bench.tcp_is_whole());
    bench.client.link_mtu = 1300;
    std::size_t largest = 0;
    bench.internet.tap = [&](Datagram& datagram) { return largest = std::max(largest, datagram.bytes.size()), true; };
    bench.client.peering->handle_network_change(bench.internet.now());
    CHECK(bench.tcp_is_cut_to(1300));
    bench.internet.run_for(1s);
    CHECK(1300 - (largest + 28) < 16);

    bench.client.link_mtu = 1600;
    bench.client.peering->handle_network_change(bench.internet.now());
    bench.internet.run_for(1s);
    CHECK(bench.tcp_is_whole());
}

TEST_CASE("a path that shrinks in silence under TCP is measured again, and the sender is told three times") {
    PathBench bench{with_either_key()};
    bench.client.send_inner(PacketSpec{}.build());
    bench.internet.run_for(100ms);
    REQUIRE(std::exchange(bench.server.delivered, 0) == 1);
    bench.narrow_to(1300);
    CHECK(bench.internet.run_until([&] { return bench.server.delivered == 1; }, 10s));
    bench.internet.run_for(1min);
    CHECK(bench.server.delivered == 3);
    CHECK(bench.tcp_is_cut_to(1280));

    bench.narrow_to(1500);
    bench.internet.run_for(10min);
    bench.client.send_inner(PacketSpec{}.build());
    bench.internet.run_for(6s);
    CHECK(bench.tcp_is_whole());
}

TEST_CASE("neither heavy loss, nor outages, nor late answers are taken for a narrow path") {
    using Disturbance = void (*)(Internet&, int tick);
    const std::array<Disturbance, 3> disturbances{
        [](Internet& internet, int /*tick*/) { internet.loss = 0.3; },
        [](Internet& internet, int tick) { internet.loss = tick % 19 < 2 ? 1 : 0; },
        [](Internet& internet, int tick) { internet.delay = 10ms + tick % 37 * 10ms; }};
    const bool is_static = with_either_key();
    for (const Disturbance disturb : disturbances) {
        PathBench bench{is_static};
        for (int tick = 0; tick < 2000; ++tick) {
            disturb(bench.internet, tick);
            bench.client.send_inner(PacketSpec{}.build());
            bench.server.send_inner(PacketSpec{"10.8.0.1", "10.8.0.2"}.build());
            bench.internet.run_for(200ms);
        }
        CHECK(bench.server.delivered > 1000);
        CHECK_FALSE(bench.internet.logged("clamped"));
    }
}

TEST_CASE("under mssfix 0 TCP is left alone on any path") {
    PathBench bench{with_either_key(), " --mssfix 0"};
    bench.client.send_inner(PacketSpec{}.build());
    bench.narrow_to(1300);
    bench.client.link_mtu = 1300;
    bench.client.peering->handle_network_change(bench.internet.now());
    bench.internet.run_for(30s);
    CHECK(bench.server.delivered == 1);
    CHECK(bench.tcp_is_whole());
}

}  // namespace
}  // namespace vpn::test
