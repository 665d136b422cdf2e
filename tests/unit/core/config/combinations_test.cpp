#include "tests/unit/core/config/config_checks.hpp"

using namespace vpn;
using namespace vpn::test;

TEST_CASE("verify-hash reads SHA-1 by default and SHA-256 inline, and needs a CA") {
    const std::string sha1(40, 'a');
    const std::string sha256(64, 'b');
    const Config config = config_from_text(client_lines + "verify-hash " + sha1 + "\nverify-hash " + sha256 +
                                           " SHA256\n<verify-hash>\n# old\n" + sha256 + "\n</verify-hash>");
    CHECK(config.tls.settings.issuer_hashes == std::vector{Buffer(20, 0xaa), Buffer(32, 0xbb), Buffer(32, 0xbb)});
    check_mentions(refusal_of_text(client_lines + "verify-hash " + sha256), "put SHA256 after it");
    check_mentions(refusal_of_text(client_lines + "verify-hash " + sha1 + " MD5"), "'MD5' is not understood");
    check_mentions(refusal_of_text(client_lines + "<verify-hash>\n# none\n</verify-hash>"), "holds no fingerprint");
    check_mentions(
        refusal_of_text("client\nremote a\nauth-user-pass\npeer-fingerprint " + sha256 + "\nverify-hash " + sha1),
        "there is no CA to check");
}

TEST_CASE("port-share needs a TCP server of many, and another port to pass connections to") {
    check_refusals(client_lines, {{"proto tcp\nport-share web 443", "this is for a server of many"}});
    check_refusals(server_lines, {{"port-share web 443", "add proto tcp-server"},
                                  {"proto tcp\nport-share localhost 1194", "this server's own port"},
                                  {"proto tcp\nlocal 192.0.2.1\nport-share 192.0.2.1 1194", "this server's own port"}});
    const Config config =
        config_from_text(server_lines + "proto tcp\nlocal 192.0.2.1\nport-share 127.0.0.1 1194 callers\nchroot /jail");
    CHECK(config.server.port_share.value().caller_folder == "/jail/callers");
}

TEST_CASE("route-table refuses the tables that are taken, and a full tunnel that it would switch off") {
    check_refusals(client_lines, {{"route-table 255", "table of local addresses"},
                                  {"route-table 5300", "outside 5300 to 11949"},
                                  {"route-table 11949", "outside 5300 to 11949"},
                                  {"route-table 7\nredirect-gateway def1", "route 0.0.0.0/0"},
                                  {"redirect-gateway !ipv4 ipv6\nroute-table 7", "route ::/0"}});
    CHECK(config_from_text(client_lines + "route-table 254\nredirect-gateway").routing.table == 0);
}

TEST_CASE("a limit on sessions or keys that has nothing to act on gets a note") {
    check_mentions(remarks_of(config_from_text(server_lines + "single-session")), "single-session: ignored");
    check_mentions(remarks_of(config_from_text(server_lines + "tls-crypt-v2-max-age 9")), "max-age: ignored");
    check_refusals(server_lines, {{"tls-crypt-v2-max-age 0", "out of range"}});
}
