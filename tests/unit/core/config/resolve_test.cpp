#include "core/base/format.hpp"
#include "core/peering/peer_info.hpp"
#include "core/peering/terms.hpp"
#include "tests/unit/core/config/config_checks.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

Config with_secret(const std::string& flags) {
    return config_from_flags("--secret keys/k " + flags);
}

}  // namespace

TEST_CASE("the cipher chooses between the two --secret modes") {
    CHECK(with_secret("").mode == Mode::psk);
    CHECK(with_secret("--cipher chacha20-poly1305").data.ciphers == Strings{"CHACHA20-POLY1305"});
    for (const char* flags : {"--cipher aes-256-cbc", "--cipher none", "--data-ciphers-fallback AES-256-CBC"}) {
        const Config config = with_secret(flags);
        CHECK(config.mode == Mode::static_key);
        CHECK(config.role == Role::static_peer);
        CHECK_FALSE(config.data.cipher.empty());
    }
    check_refusals("secret keys/k\n", {
                                          {"cipher AES-256-CFB", "cannot be used with `secret`"},
                                          {"ca keys/ca", "belongs with certificates"},
                                          {"tls-crypt keys/k", "belongs with certificates"},
                                          {"cipher none\nclient\nremote a", "static-key mode"},
                                          {"cipher none\nmode server", "static-key mode"},
                                      });
}

TEST_CASE("a shared key's role comes from the first thing that tells it") {
    CHECK(with_secret("").role == Role::server);
    CHECK(with_secret("--remote a").role == Role::client);
    CHECK(with_secret("--ifconfig 10.0.0.2 10.0.0.1").role == Role::p2p_server);
    CHECK(with_secret("--remote a --ifconfig 10.0.0.2 10.0.0.1").role == Role::p2p_client);
    const std::string lower = "--remote a --ifconfig 10.0.0.1 10.0.0.2 ";
    CHECK(with_secret(lower).role == Role::p2p_server);
    check_mentions(remarks_of(with_secret(lower)), "add --tls-client");
    CHECK(with_secret(lower + "--key-direction 1").role == Role::p2p_client);
    CHECK(with_secret(lower + "--key-direction 0 --proto tcp-client").role == Role::p2p_client);
    CHECK(with_secret(lower + "--key-direction 0 --tls-client").role == Role::p2p_client);
    check_refusals("secret keys/k\n", {
                                          {"remote a\nifconfig 10.0.0.1 255.255.255.0", "nothing tells which end"},
                                          {"key-direction 1", "has no peer to connect to"},
                                      });
}

TEST_CASE("with only a key, the listener hands out addresses, an MTU and keepalives") {
    const Config config = with_secret("");
    CHECK(config.device.ipv4->local.to_string() == "10.8.0.1/24");
    CHECK(config.server.ipv4_pool->first.to_string() == "10.8.0.2");
    CHECK(config.server.duplicate_cn);
    CHECK(config.link.tun_mtu == 1416);
    CHECK(config.server.pushes ==
          Strings{"tun-mtu 1416", "route-gateway 10.8.0.1", "topology subnet", "ping 10", "ping-restart 60"});
    CHECK(with_secret("--server 10.9.0.0/16").device.ipv4->local.to_string() == "10.9.0.1/16");
    CHECK(with_secret("--ifconfig 10.0.0.1 10.0.0.2").liveness.ping_timeout == 60s);
    CHECK(with_secret("--ifconfig 10.0.0.1 10.0.0.2 --ping 5").liveness.ping_timeout == 0s);
}

TEST_CASE("a static key gets default addresses only where OpenVPN would not start") {
    CHECK(with_secret("--cipher none").device.ipv4->local.address.to_string() == "10.8.0.1");
    CHECK(with_secret("--cipher none --remote a").device.ipv4->peer->to_string() == "10.8.0.1");
    CHECK_FALSE(with_secret("--cipher none --dev tun").device.ipv4);
}

TEST_CASE("weak protection is warned of") {
    check_mentions(remarks_of(with_secret("--cipher none")), "authenticated but not encrypted");
    check_mentions(remarks_of(with_secret("--cipher none --auth none")), "NOT PROTECTED");
    check_mentions(remarks_of(with_secret("--cipher AES-256-CBC --auth none")), "not authenticated");
    CHECK(with_secret("--cipher DES-EDE3-CBC").warnings.size() == 1);
    check_mentions(remarks_of(with_secret("--compress lz4 --allow-compression yes")), "packet sizes");
    check_mentions(remarks_of(config_from_text(client_lines)), "may pose as the server");
    CHECK(with_secret("--cipher AES-256-CBC").warnings.empty());
}

TEST_CASE("a profile's own cipher is offered last, but a server keeps to its list") {
    const auto ciphers = [](const std::string& text) { return join(config_from_text(text).data.ciphers, ":"); };
    CHECK(ciphers(client_lines + "cipher aes-256-cbc") == "AES-256-GCM:AES-128-GCM:CHACHA20-POLY1305:AES-256-CBC");
    CHECK(ciphers(client_lines + "cipher AES-128-GCM") == "AES-256-GCM:AES-128-GCM:CHACHA20-POLY1305");
    CHECK(ciphers(client_lines + "data-ciphers ?NEW-CIPHER:AES-256-CCM:aes-128-gcm") == "AES-128-GCM");
    CHECK(ciphers(server_lines + "data-ciphers AES-256-GCM\ncipher BF-CBC") == "AES-256-GCM");
}

TEST_CASE("of a capath, only the files that OpenSSL would look up are read") {
    Files files;
    for (const char* name :
         {"0123abcd.0", "0123abcd.1", "0123abcd.3", "0123abcd.r2", "ffffffff.1", "0123abcd.0.old", "ca.crt"}) {
        files[std::string{"cas/"} + name] = "x";
    }
    const crypto::TlsSettings tls =
        config_from_text("client\nremote a\nauth-user-pass\ncapath cas", files).tls.settings;
    REQUIRE(tls.capath.size() == 2);
    CHECK(tls.capath.back().path == "/work/cas/0123abcd.1");
    REQUIRE(tls.revocations.lists.size() == 1);
    CHECK(tls.revocations.lists.front().path == "/work/cas/0123abcd.r2");
}

TEST_CASE("certificates need a role, an identity and a way to verify the peer") {
    check_refusals(
        "", {
                {"remote a", "there is no key"},
                {"remote a\nca keys/ca", "nothing tells which end"},
                {"client\nremote a\nauth-user-pass", "no way to verify the server"},
                {"client\nremote a\nauth-user-pass\n<peer-fingerprint>\n</peer-fingerprint>", "holds no fingerprint"},
                {"client\nremote a\nauth-user-pass\ncapath empty", "holds no file"},
                {"client\nremote a\nca keys/ca", "nothing to prove who it is"},
                {"client\nca keys/ca\nauth-user-pass", "has no peer to connect to"},
                {"tls-server\nca keys/ca", "a server needs a certificate"},
                {"tls-server\ncert keys/c\nkey keys/k", "no way to verify the clients"},
            });
    check_refusals(client_lines, {
                                     {"tls-server", "makes a server"},
                                     {"cert keys/c", "private key is missing"},
                                     {"key keys/k", "certificate is missing"},
                                     {"pkcs12 keys/p\ncert keys/c", "is given too"},
                                     {"tls-auth keys/a\ntls-crypt keys/b", "tls-auth is given too"},
                                     {"tls-auth keys/a\ntls-crypt-v2 keys/b", "only one"},
                                     {"tls-auth keys/a\nauth none", "would sign nothing"},
                                     {"tls-auth office.key", "test.conf:5: tls-auth: cannot open '/work/office.key'"},
                                     {"verify-client-cert none", "for a server of many clients"},
                                     {"<auth-user-pass>\n\npassword\n</auth-user-pass>", "nothing on its first line"},
                                 });
}

TEST_CASE("remotes take the settings around them, and blocks those above them") {
    const Config config = config_from_text(
        "client\nca keys/ca\nauth-user-pass\nproto tcp\nremote a\nremote [2001:db8::1] 53 udp6\nconnect-retry 2 30\n"
        "<connection>\nremote b 80\nhttp-proxy proxy 3128\nhttp-proxy-option CUSTOM-HEADER 'X-A: 1'\n</connection>\n"
        "<connection>\nremote c udp\nfragment 1300\nexplicit-exit-notify 2\ntls-crypt keys/c\n</connection>\n"
        "port 443\ntls-auth keys/a 1\n<http-proxy-user-pass>\nme\nsecret\n</http-proxy-user-pass>");
    REQUIRE(config.connections.size() == 4);
    const ConnectionConfig& a = config.connections[0];
    CHECK((a.port == 443 && a.transport == Transport::tcp && !a.bind && !a.proxy));
    CHECK((config.connections[1].host == "2001:db8::1" && config.connections[1].family == Family::v6));

    const ConnectionConfig& b = config.connections[2];
    CHECK((b.max_retry_delay == 30s && b.link.wrapping == 0 && b.proxy->auth == ProxyConfig::Auth::basic));
    CHECK(b.proxy->login->password == "secret");
    CHECK(b.proxy->headers.at(0) == std::pair<std::string, std::string>{"X-A", "1"});

    const LinkConfig c = select_connection(config, 3).link;
    CHECK(config.connections[3].port == 1194);
    CHECK((c.exit_notify == 2 && c.mssfix == SizeLimit{1300, SizeLimit::Of::outer_packet}));
    CHECK((config.tls.wrappings.at(c.wrapping).tls_crypt && !config.tls.wrappings.at(c.wrapping).tls_auth));
    check_mentions(remarks_of(config), "port: this does not apply to the <connection> blocks");

    check_refusals(client_lines,
                   {
                       {"<connection>\nport 1\n</connection>", "exactly one `remote`"},
                       {"<connection>\nremote b\nverb 3\n</connection>", "move it out of the <connection> block"},
                       {"connection x", "must be a block"},
                       {"proto-force tcp", "no remote has this protocol"},
                       {"proto tcp-server", "use tcp-client"},
                       {"proto tcp\nfragment 1300", "only over UDP"},
                       {"http-proxy proxy 8080", "carries only TCP"},
                       {"local 10.0.0.1\nlocal 10.0.0.2", "only a server can have several"},
                   });
}

TEST_CASE("the shaper takes a word or a rate, and link-mtu leaves no room for repairs") {
    CHECK(config_from_text(client_lines + "shaper 100").data.line == LineSettings{.rate_limit = 100});
    CHECK(config_from_text(client_lines + "shaper 100\nshaper AUTO").data.line == LineSettings{.shaping = Wish::on});
    CHECK(config_from_text(client_lines + "link-mtu 1400").data.line == LineSettings{.repair = Wish::off});
    check_refusals(client_lines, {
                                     {"shaper 99", "bytes a second from 100"},
                                     {"shaper 100000001", "is not a rate"},
                                     {"shaper 10mbit", "is not a rate"},
                                     {"loss-repair on", "auto"},
                                     {"link-mtu 1400\nloss-repair auto", "use tun-mtu"},
                                 });
}

TEST_CASE("only a point-to-point UDP peer binds its port unasked") {
    CHECK(with_secret("--cipher none --remote a --port 5000").connections[0].bind->port == 5000);
    CHECK_FALSE(with_secret("--cipher none --remote a --nobind").connections[0].bind);
    CHECK_FALSE(with_secret("--cipher none --remote a --proto tcp").connections[0].bind);
    CHECK(config_from_text("nobind\n" + client_lines + "lport 0").connections[0].bind->port == 0);
}

TEST_CASE("sizes and timers have OpenVPN's defaults") {
    using Of = SizeLimit::Of;
    CHECK(config_from_text(client_lines + "mssfix 1200\nmssfix").link.mssfix == SizeLimit{1492, Of::outer_packet});
    CHECK(config_from_text(client_lines + "tun-mtu 1400").link.mssfix == SizeLimit{1400, Of::inner_packet});
    CHECK(config_from_text(client_lines + "mssfix 0").link.mssfix.bytes == 0);
    CHECK(config_from_text(client_lines + "link-mtu 1400").link.tun_mtu == 1400 - 24);
    CHECK(config_from_text(client_lines + "max-packet-size 1100").link.mssfix == SizeLimit{1100, Of::outer_packet});
    CHECK(config_from_text(client_lines).liveness.ping_timeout == 120s);
    CHECK(config_from_text(client_lines + "ping-restart 0").liveness.ping_timeout == 0s);
    CHECK(config_from_text(client_lines + "proto tcp").liveness.ping_timeout == 0s);
    CHECK(config_from_text(client_lines + "proto tcp\nexplicit-exit-notify").link.exit_notify == 0);
}

TEST_CASE("`server` lays out each topology as OpenVPN does") {
    const auto layout = [](const std::string& lines) {
        const Config config = config_from_text(server_lines + lines);
        const PoolConfig& pool = *config.server.ipv4_pool;
        return fmt::format("{} {}-{} {}", config.device.ipv4->local, pool.first, pool.last,
                           join(config.server.pushes, ","));
    };
    CHECK(layout("") == "10.8.0.1/32 10.8.0.4-10.8.0.251 route 10.8.0.1,topology net30");
    CHECK(layout("topology p2p\nclient-to-client") ==
          "10.8.0.1/32 10.8.0.4-10.8.0.251 route 10.8.0.0 255.255.255.0,topology p2p");
    CHECK(layout("topology subnet") == "10.8.0.1/24 10.8.0.2-10.8.0.254 route-gateway 10.8.0.1,topology subnet");
    CHECK(layout("dev tap\nkeepalive 5 20") ==
          "10.8.0.1/24 10.8.0.2-10.8.0.254 route-gateway 10.8.0.1,ping 5,ping-restart 20");
    CHECK(config_from_text(server_lines + "keepalive 5 20").liveness.ping_timeout == 40s);

    CHECK(config_from_text(server_lines + "server-ipv6 fd00:8::/64").server.ipv6_pool->first.to_string() ==
          "fd00:8::1000");
    const PoolConfig small = *config_from_text(server_lines + "server-ipv6 fd00:8::/120").server.ipv6_pool;
    CHECK(fmt::format("{}-{}", small.first, small.last) == "fd00:8::2-fd00:8::ff");
}

TEST_CASE("a server listens on each local line") {
    const Config config = config_from_text(
        server_lines + "port 1200\nlocal *\nlocal 192.0.2.1 443 tcp\nchroot /jail\nclient-config-dir ccd");
    REQUIRE(config.listeners.size() == 2);
    CHECK((config.listeners[0].host.empty() && config.listeners[0].port == 1200));
    CHECK((config.listeners[1].port == 443 && config.listeners[1].transport == Transport::tcp));
    CHECK(config.server.client_config_dir == "/jail/ccd");
}

TEST_CASE("a server that could not work, or would let anyone in, is refused") {
    check_refusals(server_lines,
                   {
                       {"server 10.8.0.1 255.255.255.0", "give the network's address, 10.8.0.0"},
                       {"server 10.8.0.0", "too large or too small"},
                       {"server 10.8.0.0/30", "too small for this topology"},
                       {"server-ipv6 fd00::/48", "from /64 to /124"},
                       {"ifconfig-pool 10.8.0.10 10.8.0.20", "add nopool"},
                       {"server 10.8.0.0/24 nopool\nifconfig-pool 10.8.0.1 10.8.0.20", "the server's own address"},
                       {"ifconfig-pool 10.8.0.20 10.8.0.10", "swap the two"},
                       {"ifconfig-ipv6-pool fd00::10/64", "add ifconfig-ipv6"},
                       {"dev tap\nserver-bridge", "`server` is given too"},
                       {"server-bridge 10.1.0.1 255.255.255.0 10.2.0.5 10.2.0.9", "outside the gateway's network"},
                       {"push 'route 10.1.0.0,ping 1'", "cannot hold a comma"},
                       {"verify-client-cert optional", "anyone could connect"},
                       {"username-as-common-name", "nothing checks user names"},
                       {"ccd-exclusive", "add client-config-dir"},
                       {"local *\nlocal *", "given twice"},
                       {"local * 443 tcp\nfragment 1300", "only over UDP"},
                       {"proto tcp-client", "use tcp-server"},
                       {"remote a", "waits for its clients"},
                       {"nobind", "needs a port"},
                       {"socks-proxy a", "cannot use a proxy"},
                       {"kill-switch", "the end that connects"},
                   });
}

TEST_CASE("user variables go to the server only under push-peer-info") {
    const std::string lines = client_lines + "setenv UV_SITE a\nsetenv OTHER b\n";
    CHECK(config_from_text(lines).tls.peer_info.empty());
    CHECK(config_from_text(lines + "push-peer-info").tls.peer_info ==
          std::vector<std::pair<std::string, std::string>>{{"UV_SITE", "a"}});
}

TEST_CASE("a point-to-point TLS server calls on its remote, and a client without one waits") {
    const std::string identity = "ca keys/ca\ncert keys/cert\nkey keys/key\n";
    CHECK(config_from_text(identity + "tls-server\nremote a").dials());
    CHECK_FALSE(config_from_text(identity + "tls-server\nremote a\nproto tcp-server").dials());
    CHECK_FALSE(config_from_text(identity + "tls-client").dials());
}

TEST_CASE("compression is offered to a server only by a profile that mentions it") {
    const auto offers = [](const std::string& lines) {
        return PeerInfo::ours(config_from_text(client_lines + lines)).get("IV_LZ4") == "1";
    };
    CHECK(offers("comp-lzo no"));
    CHECK_FALSE(offers(""));
    CHECK_FALSE(offers("comp-lzo no\nallow-compression no"));
}

TEST_CASE("allow-recursive-routing reaches the data path") {
    CHECK(peer_options_for(with_secret("--allow-recursive-routing"), {}, 0).allow_recursive_routing);
    CHECK_FALSE(peer_options_for(with_secret(""), {}, 0).allow_recursive_routing);
}

TEST_CASE("older and rarer spellings reach their settings") {
    const Config client = config_from_text(
        "tls-client\npull\nremote vpn.example\nrport 443\nca keys/ca\nauth-user-pass\nncp-ciphers AES-128-GCM\n"
        "server-poll-timeout 7\ntun-mtu-extra 16\ndev-node /dev/tun\nremote-random-hostname\nping-timer-rem\n");
    CHECK(client.role == Role::client);
    CHECK(client.connections.at(0).port == 443);
    CHECK(client.connections.at(0).connect_timeout == 7s);
    CHECK(client.data.ciphers == Strings{"AES-128-GCM"});
    CHECK(client.link.tun_mtu_extra == 16);
    CHECK(client.device.node == "/dev/tun");
    CHECK(client.dial.random_hostname);
    CHECK(client.liveness.timer_needs_peer);

    const Config server = config_from_text(server_lines + "proto tcp\ntcp-nodelay\nexplicit-exit-notify 2\ntls-exit\n");
    CHECK(server.server.pushes.back() == "socket-flags TCP_NODELAY");
    CHECK(server.link.exit_notify == 2);
    check_mentions(remarks_of(server), "tls-exit");
}
