#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr std::string_view any_arguments = "[ANY...]";

constexpr Option needless(std::string_view name, std::string_view reason) {
    return {name, any_arguments, 0, reason, nullptr, Tier::needless};
}
constexpr Option ignored(std::string_view name, std::string_view reason) {
    return {name, any_arguments, 0, reason, nullptr, Tier::ignored};
}
constexpr Option refused(std::string_view name, std::string_view reason) {
    return {name, any_arguments, 0, reason, nullptr, Tier::refused};
}

void read_key_method(Use use) {
    if (use.line.text(0) != "2") {
        throw use.line.error("not supported: only method 2 is", "upgrade the peer, and remove this line");
    }
    use.draft.note(use.line.name, "ignored: method 2 is the only one");
}

void read_providers(Use use) {
    for (std::size_t index = 0; use.line.has(index); ++index) {
        const std::string& name = use.line.text(index);
        if (name == "default" || name == "legacy" || name == "base") continue;
        throw use.line.bad_value(
            index, "is not supported: some of the cryptography is not OpenSSL's, so a provider would not apply to it",
            "remove it if you can do without");
    }
    use.draft.note(use.line.name, "ignored: OpenSSL's default and legacy providers are loaded");
}

constexpr std::string_view windows_only = "it is for Windows";
constexpr std::string_view obsolete = "it is obsolete";
constexpr std::string_view self_tuning = "vpn tunes this by itself";
constexpr std::string_view always_so = "it is always so";
constexpr std::string_view no_such_events = "the management interface does not offer this";

constexpr Option ignored_table[] = {
    needless("persist-key", always_so),
    needless("persist-local-ip", always_so),
    needless("multihome", always_so),
    needless("preresolve", always_so),
    needless("allow-deprecated-insecure-static-crypto", always_so),
    ignored("disable-dco", "there is no kernel module to disable"),
    needless("tun-ipv6", always_so),
    needless("mute-replay-warnings", "replayed packets are counted in `vpn status`, not logged"),
    ignored("block-outside-dns", "a full tunnel always blocks other DNS, and a split one never does"),
    ignored("pkcs11-cert-private", "the certificate is always read after the PIN is given"),
    ignored("pkcs11-private-mode", "the card is always asked to sign"),
    ignored("register-dns", windows_only),
    ignored("route-method", windows_only),
    ignored("ip-win32", windows_only),
    ignored("windows-driver", windows_only),
    ignored("win-sys", windows_only),
    ignored("tap-sleep", windows_only),
    ignored("dhcp-renew", windows_only),
    ignored("dhcp-release", windows_only),
    ignored("dhcp-pre-release", windows_only),
    ignored("show-net-up", windows_only),
    ignored("service", windows_only),
    ignored("pause-exit", windows_only),
    ignored("allow-nonadmin", windows_only),
    {"key-method", "2", 0, "method 2 is the only one, and method 1 is refused", read_key_method, Tier::ignored},
    {"keysize", "BITS", 0, "each cipher has one key size; another size for Blowfish, CAST5 or RC2 is refused",
     [](Use use) { use.draft.key_bits = use.line.number(0); }, Tier::ignored},
    ignored("ncp-disable", "ciphers are always negotiated, and the one named by `cipher` is offered"),
    ignored("max-routes", obsolete),
    ignored("prng", obsolete),
    ignored("use-prediction-resistance", obsolete),
    ignored("http-proxy-retry", obsolete),
    ignored("http-proxy-timeout", obsolete),
    ignored("socks-proxy-retry", obsolete),
    ignored("comp-noadapt", obsolete),
    ignored("fast-io", self_tuning),
    ignored("sndbuf", self_tuning),
    ignored("rcvbuf", self_tuning),
    ignored("socket-flags", self_tuning),
    ignored("hash-size", self_tuning),
    ignored("bcast-buffers", self_tuning),
    ignored("tcp-queue-limit", self_tuning),
    ignored("mtu-test", self_tuning),
    ignored("mtu-disc", self_tuning),
    ignored("tun-max-mtu", self_tuning),
    ignored("tun-mtu-max", self_tuning),
    ignored("stale-routes-check", "learnt addresses are bounded by max-routes-per-client, and go with their client"),
    ignored("nice", "start vpn under nice(1) instead"),
    ignored("disable-occ", "differences from the peer's options are only warned of"),
    ignored("ifconfig-nowarn", "differences from the peer's options are only warned of"),
    {"providers", "NAME...", 0,
     "OpenSSL's default and legacy providers are loaded; any other, such as fips, is refused", read_providers,
     Tier::ignored},
    ignored("errors-to-stderr", "it only changes the log's form"),
    ignored("machine-readable-output", "it only changes the log's form"),
    ignored("management-log-cache", no_such_events),
    ignored("management-up-down", no_such_events),
};

constexpr std::string_view key_out_of_reach =
    "the key is where vpn cannot reach it; use pkcs11-id, or export it for `key`";
constexpr std::string_view obfuscation =
    "it is a fork's obfuscation, and the peer would understand nothing; ask for a standard profile";
constexpr std::string_view weakened = "it weakens the cryptography; remove it at both ends";
constexpr std::string_view drops_a_control =
    "skipping it would drop an access or safety control; remove it if you can do without";
constexpr std::string_view changes_traffic =
    "skipping it would send traffic elsewhere or differently; remove it if you can do without";
constexpr std::string_view starves_scripts =
    "skipping it would leave a script without its input; remove it if you can do without";
constexpr std::string_view debugging_aid = "it is for debugging OpenVPN; remove it";
constexpr std::string_view is_a_command = "it is a command; give it on the command line";

constexpr Option refused_table[] = {
    refused("pkcs11-id-management", "the card cannot be chosen while vpn runs; name it with pkcs11-id"),
    refused("cryptoapicert", key_out_of_reach),
    refused("engine", key_out_of_reach),
    refused("auth-federate", "it is a vendor's browser login, and no password can succeed; use the vendor's client"),
    refused("scramble", obfuscation),
    refused("xormask", obfuscation),
    refused("xorptrpos", obfuscation),
    refused("obfuscate", obfuscation),
    refused("obfs-*", obfuscation),
    refused("no-iv", weakened),
    refused("no-replay", weakened),
    refused("tls-remote", "OpenVPN removed it; use verify-x509-name"),
    refused("compat-names", "OpenVPN removed it; write subjects as `C=NL, CN=name` in verify-x509-name and scripts"),
    refused("no-name-remapping",
            "OpenVPN removed it; write subjects as `C=NL, CN=name` in verify-x509-name and scripts"),
    refused("client-cert-not-required", "OpenVPN removed it; use verify-client-cert none"),
    refused("ifconfig-pool-linear", "OpenVPN removed it; use topology p2p"),
    refused("management-client-pf", drops_a_control),
    refused("ifconfig-push-constraint", drops_a_control),
    refused("force-tls-key-material-export", drops_a_control),
    refused("opt-verify", drops_a_control),
    refused("replay-persist", drops_a_control),
    refused("setcon", drops_a_control),
    refused("iproute", changes_traffic),
    refused("vlan-*", changes_traffic),
    refused("inetd", changes_traffic),
    refused("keying-material-exporter", starves_scripts),
    refused("gremlin", debugging_aid),
    refused("memstats", debugging_aid),
    refused("show-*",
            "of these, only --show-ciphers, --show-digests and --show-pkcs11-ids are offered, on the command line"),
    refused("check", is_a_command),
    refused("test-crypto", is_a_command),
    refused("genkey", is_a_command),
    refused("mktun", is_a_command),
    refused("rmtun", is_a_command),
};

}  // namespace

Subject ignored_options() {
    return {"Accepted and ignored", ignored_table};
}

Subject refused_options() {
    return {"Refused", refused_table};
}

}  // namespace vpn::options
