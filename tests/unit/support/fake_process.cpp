#include "tests/unit/support/fake_process.hpp"

#include <algorithm>

namespace vpn::test {

FakeProcess::FakeProcess() {
    tunnel = {.name = "office", .pid = 42, .state = TunnelState::connected, .state_since = 1000};
    tunnel.kind = TunnelKind::server;
    tunnel.device = "tun0";
    tunnel.addresses = {Network::parse("10.8.0.1/24").value(), Network::parse("fd00::1/64").value()};
    tunnel.offloads = {"tso", "gso"};
    tunnel.traffic = {3, 4, 3000, 4000, 2900, 3900};
    tunnel.traffic.count(Drop::replayed, 5);
    tunnel.other_drops = {{"device_write", 6}};

    ClientReport alice{7, 0, "alice", "al", Endpoint::parse("192.0.2.2:5000").value()};
    alice.ipv4 = IpAddress::parse("10.8.0.2");
    alice.ipv6 = IpAddress::parse("fd00::2");
    alice.routes = {"172.16.1.0/24"};
    alice.cipher = "AES-256-GCM";
    alice.traffic = {1, 2, 100, 2048};
    alice.connected_since = 4000;
    alice.last_heard = 4990;
    ClientReport bob{8, 1, "bob", "", Endpoint::parse("[2001:db8::2]:6000").value(), Transport::tcp};
    bob.ipv4 = IpAddress::parse("10.8.0.3");
    bob.cipher = "CHACHA20-POLY1305";
    bob.connected_since = bob.last_heard = 4995;
    tunnel.clients = {alice, bob};
    tunnel.client_count = 2;
}

void FakeProcess::become_client() {
    tunnel.kind = TunnelKind::client;
    tunnel.peer = Endpoint::parse("192.0.2.1:1194");
    tunnel.cipher = "AES-256-GCM";
    tunnel.clients.clear();
    tunnel.client_count = 0;
}

TunnelReport FakeProcess::report(bool with_clients) const {
    TunnelReport report = tunnel;
    if (!with_clients) report.clients.clear();
    return report;
}

bool FakeProcess::kick(std::uint64_t client_id, bool /*halt*/) {
    const bool is_there = std::ranges::count(tunnel.clients, client_id, &ClientReport::id) > 0;
    if (is_there) kicked.push_back(client_id);
    return is_there;
}

void FakeProcess::reload() {
    if (reload_error) throw Error{*reload_error};
    ++reloads;
}

}  // namespace vpn::test
