// Changing the configuration of a running tunnel.

#include <doctest/doctest.h>

#include "core/base/text.hpp"
#include "core/config/table/table.hpp"
#include "core/data/tables.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string running_server = tls_server + "--script-security 2 --tls-verify /s --down /s --route 10.1.0.0/16 ";

/// Arguments that a server takes, where the directive's usage does not suggest any.
const std::map<std::string_view, std::string_view> reload_samples{
    {"allow", "172.16.1.10 tcp 443"},
    {"allow-compression", "asym"},
    {"askpass", "login"},
    {"auth", "SHA256"},
    {"auth-gen-token-secret", "token.key --auth-gen-token --auth-user-pass-verify /s via-file"},
    {"auth-gen-token", "600 --auth-user-pass-verify /s via-file"},
    {"auth-user-pass-optional", "--auth-user-pass-verify /s via-file"},
    {"auth-user-pass-verify", "/s via-file"},
    {"ca", "stranger.crt"},
    {"ccd-exclusive", "--client-config-dir ccd"},
    {"cert", "gateway.crt --key gateway.key"},
    {"cipher", "AES-128-CBC"},
    {"client-nat", "snat 10.5.0.0 255.255.0.0 10.6.0.0"},
    {"compat-mode", "2.4.0"},
    {"config", "included"},
    {"crl-verify", "crl.pem"},
    {"data-ciphers", "AES-128-GCM"},
    {"data-ciphers-fallback", "AES-128-CBC"},
    {"dev", "tun7"},
    {"dh", "none"},
    {"dhcp-option", "DNS 10.8.0.9"},
    {"dns", "server 1 address 10.8.0.9"},
    {"ecdh-curve", "prime256v1"},
    {"extra-certs", "ca.crt"},
    {"fragment", "1200"},
    {"ifconfig-pool", "10.8.0.50 10.8.0.60 --server 10.8.0.0 255.255.0.0 nopool"},
    {"keepalive", "3 20"},
    {"key", "gateway.key --cert gateway.crt"},
    {"key-direction", "0 --tls-auth key"},
    {"management", "127.0.0.1 7505"},
    {"max-packet-size", "600"},
    {"ncp-ciphers", "AES-128-GCM"},
    {"ns-cert-type", "server"},
    {"peer-fingerprint",
     "00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00"},
    {"push", "'route 10.2.0.0 255.255.0.0'"},
    {"remap-usr1", "SIGTERM"},
    {"remote-cert-eku", "serverAuth"},
    {"remote-cert-ku", "06"},
    {"remote-cert-tls", "server"},
    {"replay-window", "3000"},
    {"route", "10.2.0.0/16"},
    {"route-gateway", "10.8.0.9"},
    {"route-ipv6", "fd00:1::/64"},
    {"route-ipv6-gateway", "fd00:8::9"},
    {"script-security", "3"},
    {"server", "10.9.0.0 255.255.0.0"},
    {"tls-auth", "key"},
    {"tls-cert-profile", "preferred"},
    {"tls-cipher", "ECDHE-ECDSA-AES256-GCM-SHA384"},
    {"tls-ciphersuites", "TLS_AES_128_GCM_SHA256"},
    {"tls-crypt", "key"},
    {"tls-crypt-v2", "v2-server.key"},
    {"tls-crypt-v2-verify", "/s --tls-crypt-v2 v2-server.key"},
    {"tls-groups", "X25519"},
    {"tls-version-max", "1.2"},
    {"tls-version-min", "1.3"},
    {"topology", "net30"},
    {"tun-mtu", "1400"},
    {"username-as-common-name", "--auth-user-pass-verify /s via-file"},
    {"verify-client-cert", "optional --auth-user-pass-verify /s via-file"},
    {"verify-hash", "00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00"},
    {"x509-track", "SHA256"},
    {"x509-username-field", "serialNumber"},
    {"loss-repair", "off"},
    {"shaper", "100000"},
    {"comp-lzo", lzo_available() ? "" : "no"},
};

std::string sample_of(const options::Option& option) {
    const auto sample = reload_samples.find(option.name);
    if (sample != reload_samples.end()) return fmt::format("--{} {}", option.name, sample->second);
    std::string line = fmt::format("--{}", option.name);
    for (const std::string_view word : split(option.usage.substr(0, option.usage.find('[')), ' ')) {
        line += word == "COMMAND" || word.starts_with("NAME") || word == "FOLDER" ? " other" : " 7";
    }
    return line;
}

bool can_start(const std::string& flags) try {
    return Profile{flags}.config != nullptr;
} catch (const std::exception&) {
    return false;
}

/// All that can be seen of a server from now on: its host, what a newcomer gets, the log, and its scripts to the end.
std::string conduct_of(Internet& internet, ServerNode& server) {
    internet.run_for(10s);
    internet.log.clear();
    const std::size_t earlier_effects = server.effects.events.size();
    std::string seen =
        fmt::format("nat {} dns {} redirect {} {}\n", server.host.nat.size(), server.host.dns.servers.size(),
                    server.host.routes.redirect_ipv4, server.switchboard.tables().options.client_to_client);
    for (const Route& route : server.host.routes.routes) {
        seen += fmt::format("{} {} {}\n", route.destination, route.gateway.value_or(IpAddress{}), route.metric);
    }
    const ClientNode client{internet, tls_client() + "--auth-user-pass login --connect-retry-max 1"};
    internet.run_for(1s);
    server.server().for_each_client([&](const ClientInfo&, const Peer& peer) {
        const PeerOptions& options = peer.options();
        const Seconds ping = client.connected() ? client.last<peering::Connected>().config->liveness.ping : 0s;
        seen += fmt::format("{} {} ", static_cast<int>(options.line.repair), options.line.rate_limit);
        seen += fmt::format("{} {} {} {} {} {} {}\n", options.cipher, options.digest, static_cast<int>(options.framing),
                            options.replay_window, options.pass_tos, ping.count(), client.host.routes.routes.size());
    });
    internet.run_for(20s);
    for (const Signal signal : {Signal::usr1, Signal::term}) {
        if (!server.exit_code()) server.feed(signal);
        internet.run_for(2s);
        seen += name_of(server.report().state);
    }
    for (const Effect& effect : std::span{server.effects.events}.subspan(earlier_effects)) {
        const auto* run = std::get_if<request::RunScript>(&effect);
        if (run == nullptr) continue;
        seen += script_type(run->script.hook);
        for (const auto& [name, value] : run->script.environment) seen += " " + name;
    }
    return seen + internet.log;
}

std::string conduct_of_fresh(const std::string& flags) {
    Internet internet;
    ServerNode server{internet, flags};
    return conduct_of(internet, server);
}

}  // namespace

TEST_CASE("a reload refuses each directive by name, or leaves the server as if it had started with it") {
    const std::string unchanged = conduct_of_fresh(running_server);
    int refused = 0;
    int visibly_applied = 0;
    for (const options::Subject& subject : options::subjects()) {
        for (const options::Option& option : subject.options) {
            if (option.tier != options::Tier::supported || (option.traits & options::in_main) == 0) continue;
            const std::string flags = running_server + sample_of(option);
            CAPTURE(flags);
            const bool reloads = (option.traits & (options::live | options::new_clients)) != 0;
            if (!can_start(flags)) {
                // These are other ways to give keys.
                const std::set<std::string_view> without_sample{"secret", "capath", "pkcs12"};
                CHECK((!reloads || without_sample.contains(option.name)));
                continue;
            }
            const std::string expected = reloads ? conduct_of_fresh(flags) : unchanged;
            Internet internet;
            ServerNode server{internet, running_server};
            const std::string complaint = server.reload(flags);
            CAPTURE(complaint);
            CHECK(complaint.empty() == reloads);
            CHECK((reloads || complaint.find(option.name) != std::string::npos));
            CHECK(conduct_of(internet, server) == expected);
            refused += reloads ? 0 : 1;
            visibly_applied += expected != unchanged ? 1 : 0;
        }
    }
    MESSAGE(refused, " refused, ", visibly_applied, " applied with an effect that shows here");
    CHECK(refused >= 40);
    CHECK(visibly_applied >= 40);
}

TEST_CASE("a reload refuses what a reloadable directive would do to the mode") {
    Internet internet;
    ServerNode server{internet, "--secret key --ifconfig 10.8.0.1 10.8.0.2"};
    CHECK(server.reload("--secret key --ifconfig 10.8.0.1 10.8.0.2 --cipher AES-256-CBC").starts_with("the mode"));
}

TEST_CASE("a reload that the host refuses leaves the old routes and settings") {
    const std::string unchanged = conduct_of_fresh(running_server);
    Internet internet;
    ServerNode server{internet, running_server};
    server.circumstances.refuses = [](const effect::HostChange& change) {
        const auto* nat = std::get_if<request::SetNat>(&change);
        return nat != nullptr && !nat->networks.empty();
    };
    CHECK(server.reload(running_server + "--route 10.2.0.0/16 --nat").starts_with("the host refuses"));
    CHECK(conduct_of(internet, server) == unchanged);
}

TEST_CASE("a reload adds the route to a name when that is known, on the same device") {
    Internet internet;
    ServerNode server{internet, running_server, {.names = {{"far.test", {ip("203.0.113.7")}}}, .dns_delay = 5s}};
    CHECK(server.reload(running_server + "--route far.test") == "");
    internet.run_for(6s);
    CHECK(server.host.routes.routes.size() == 2);
    CHECK(server.story == "open routes ");
}

TEST_CASE("what only a new process can change is refused by every reload, also after SIGHUP has passed it over") {
    for (const std::string& flags : {tls_server, tls_client()}) {
        Internet internet;
        ServerNode node{internet, flags};
        CHECK(node.reload(flags + "--metrics 9176").find("metrics") != std::string::npos);
        node.feed(Signal::hup);
        internet.run_for(2s);
        CHECK(node.effects.count<effect::Restart>() == 1);
        CHECK(node.reload(flags + "--metrics 9176").find("only when the process is restarted") != std::string::npos);
        CHECK(node.reload(flags) == "");
    }
}

TEST_CASE("a reload is refused while the device is being set up") {
    Internet internet;
    ServerNode server{internet, running_server + "--up /s", {.script = [](const Script&) {
                          return std::pair{5s, ScriptResult{true}};
                      }}};
    CHECK(server.reload(running_server).starts_with("the tunnel is starting"));
}
