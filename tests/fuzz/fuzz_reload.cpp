// A server and its client, each given changed configurations while they run. A refused reload changes nothing, and an
// accepted one leaves a tunnel that works. A byte chooses the profiles. Then come reloads: a byte for whom and how, a
// counted list of changes, and for some the counted text of any other flags.

#include "core/base/format.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

namespace vpn::test {
namespace {

/// None of these keeps the two ends from working together. Some suit only one end, or take a restart.
constexpr std::array harmless_changes{
    "--route 10.1.0.0/16",
    "--route 10.2.0.0 255.255.0.0 vpn_gateway 7",
    "--route far.test",
    "--route-metric 5",
    "--route-delay 1",
    "--route-noexec",
    "--redirect-gateway def1",
    "--nat",
    "--block-ipv6",
    "--kill-switch",
    "--dhcp-option DNS 10.8.0.9",
    "--dns server 1 address 10.8.0.10",
    "--name-server",
    "--push 'route 10.3.0.0 255.255.0.0'",
    "--push 'dhcp-option DOMAIN ~corp.test'",
    "--push 'redirect-gateway def1'",
    "--server-ipv6 fd00:8::/64",
    "--route-nopull",
    "--allow 10.8.0.1",
    "--client-to-client",
    "--client-config-dir /ccd",
    "--ifconfig-pool-persist /pool",
    "--max-clients 5",
    "--connect-freq 10 1",
    "--data-ciphers AES-128-GCM:CHACHA20-POLY1305",
    "--compress migrate",
    "--mssfix 1200",
    "--tun-mtu 1400",
    "--shaper 100000",
    "--loss-repair off",
    "--keepalive 2 10",
    "--reneg-sec 600",
    "--replay-window 200",
    "--max-packet-size 300",
    "--persist-tun",
    "--float",
    "--dev tun7",
    "--user nobody",
    "--setenv A b",
    "--crl-verify crl.pem",
    "--script-security 2 --up /s --down /s",
    "--script-security 2 --route-up /s --route-pre-down /s --up-restart",
    "--script-security 2 --client-connect /s --client-disconnect /s --learn-address /s",
};

constexpr std::array faulty_changes{"--no-such-directive", "--route 10.0.0.0/33", "--config missing",
                                    "--tls-groups none", "--secret login"};

struct Side {
    explicit Side(const std::string& text) : flags{text + " --tls-groups X25519"}, profile{flags} {}

    std::string flags;
    Profile profile;
};

struct Sides {
    Side server;
    Side client;
};

const Sides& sides_for(std::uint8_t choice) {
    static const Sides shared_key{Side{"--secret key"}, Side{"--secret key --remote 192.0.2.1"}};
    static const Sides certificates{Side{tls_server}, Side{tls_client()}};
    return choice % 8 == 1 ? certificates : shared_key;
}

std::string settings_on_host(const TunnelNode& node) {
    const HostState& host = node.host;
    std::string text = fmt::format("{} {} {} {}", host.has_device, host.has_kill_switch, host.routes.redirect_ipv4,
                                   host.parting_scripts.size());
    for (const InterfaceAddress& address : host.addresses) text += fmt::format(" address {}", address.local);
    for (const Route& route : host.routes.routes) text += fmt::format(" route {} {}", route.destination, route.metric);
    for (const Endpoint& server : host.dns.servers) text += fmt::format(" dns {}", server);
    for (const Network& network : host.nat) text += fmt::format(" nat {}", network);
    return text;
}

class ReloadScene {
public:
    explicit ReloadScene(const Sides& sides)
        : sides_{sides},
          server_{internet_, sides.server.profile, circumstances()},
          client_{internet_, sides.client.profile, 1, circumstances()} {
        require_working();
    }

    /// False if the scene cannot go on.
    bool step(Reader& input) {
        const std::uint8_t how = input.u8();
        const bool on_server = (how & 1) == 0;
        TunnelNode& node = on_server ? static_cast<TunnelNode&>(server_) : client_;
        const Side& side = on_server ? sides_.server : sides_.client;

        std::string flags = side.flags;
        bool is_faulty = false;
        for (const std::uint8_t change : input.take(std::min<std::size_t>(input.u8() % 8, input.remaining()))) {
            const std::size_t from_last = 255U - change;
            is_faulty = is_faulty || from_last < faulty_changes.size();
            flags += ' ';
            flags += from_last < faulty_changes.size() ? faulty_changes[from_last]
                                                       : harmless_changes[change % harmless_changes.size()];
        }
        const bool is_free = (how & 4) != 0;
        if (is_free) flags.append(" ").append(text_of(counted_bytes(input)));

        const bool by_signal = (how & 2) != 0;
        if (on_server && !by_signal && (how & 8) != 0) refuse_routing_change(how >> 4);
        if (!reload(node, flags, by_signal)) return true;
        require(is_free || !is_faulty);
        // With a shared key, a server's directive makes a server of a client.
        if (!is_free && simulated_config(flags).role == side.profile.config->role) {
            require_working();
            return true;
        }
        // Any flags may well keep the ends apart or stop one, but then the first ones bring the tunnel back.
        internet_.run_for(3s);
        if (server_.exit_code() || client_.exit_code() || !reload(node, side.flags, true)) return false;
        internet_.run_for(3s);
        if (client_.exit_code()) return false;
        require_working();
        return true;
    }

private:
    static Circumstances circumstances() {
        return {.files = {{"/ccd/DEFAULT", "push 'route 10.4.0.0 255.255.0.0'\n"}},
                .names = {{"far.test", {ip("203.0.113.7")}}}};
    }

    void refuse_routing_change(int after) {
        server_.circumstances.refuses = [after](const effect::HostChange& change) mutable {
            const bool is_routing = std::holds_alternative<request::SetRoutes>(change) ||
                                    std::holds_alternative<request::SetDns>(change) ||
                                    std::holds_alternative<request::SetNat>(change);
            return is_routing && after-- == 0;
        };
    }

    /// Says whether it was accepted.
    bool reload(TunnelNode& node, const std::string& flags, bool by_signal) {
        const Config* config = &node.tunnel->config();
        const std::string settings = settings_on_host(node);
        const auto upheavals = [&] { return node.effects.count<effect::Restart>() + client_.count<peering::Ended>(); };
        const std::size_t earlier_upheavals = upheavals();
        const bool was_working = std::exchange(is_working_, false);

        internet_.log.clear();
        node.flags_on_disk = flags;
        node.feed(by_signal ? Input{Signal::hup} : Input{input::ReloadOrder{}});
        server_.circumstances.refuses = nullptr;
        if (by_signal ? !internet_.logged("carrying on with the old") : !node.effects.last<effect::Outcome>().error) {
            return true;
        }
        require(&node.tunnel->config() == config && settings_on_host(node) == settings);
        is_working_ = was_working;
        require(!was_working || exchange_packets(internet_, client_, server_));
        require(upheavals() == earlier_upheavals);
        return false;
    }

    void require_working() {
        internet_.run_for(2s);
        for (int seconds = 0; !client_.connected() || !exchange_packets(internet_, client_, server_); ++seconds) {
            require(seconds < 200 && !server_.exit_code() && !client_.exit_code());
            internet_.run_for(1s);
        }
        is_working_ = true;
    }

    const Sides& sides_;
    Internet internet_;
    ServerNode server_;
    ClientNode client_;
    bool is_working_ = false;
};

}  // namespace
}  // namespace vpn::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    vpn::Reader input{{data, size}};
    const auto& sides = vpn::test::sides_for(input.u8());
    vpn::test::rewind_randomness();
    vpn::test::ReloadScene scene{sides};
    for (int steps = 0; steps < 6 && input.remaining() > 0; ++steps) {
        if (!scene.step(input)) break;
    }
    return 0;
}
