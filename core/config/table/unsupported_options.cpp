#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr std::string_view any_arguments = "[ANY...]";

constexpr Option needless(std::string_view names, std::string_view reason) {
    return {names, any_arguments, 0, reason, nullptr, Tier::needless};
}
constexpr Option ignored(std::string_view names, std::string_view reason) {
    return {names, any_arguments, 0, reason, nullptr, Tier::ignored};
}
constexpr Option refused(std::string_view names, std::string_view reason) {
    return {names, any_arguments, 0, reason, nullptr, Tier::refused};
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

constexpr Option ignored_table[] = {
    needless("persist-key persist-local-ip multihome preresolve allow-deprecated-insecure-static-crypto tun-ipv6",
             "it is always so"),
    ignored("disable-dco", "there is no kernel module to disable"),
    needless("mute-replay-warnings", "replayed packets are counted in `vpn status`, not logged"),
    ignored("block-outside-dns", "a full tunnel always blocks other DNS, and a split one never does"),
    ignored("pkcs11-cert-private", "the certificate is always read after the PIN is given"),
    ignored("pkcs11-private-mode", "the card is always asked to sign"),
    ignored("register-dns route-method ip-win32 windows-driver win-sys tap-sleep dhcp-renew dhcp-release "
            "dhcp-pre-release show-net-up service pause-exit allow-nonadmin",
            "it is for Windows"),
    {"key-method", "2", 0, "method 2 is the only one, and method 1 is refused", read_key_method, Tier::ignored},
    {"keysize", "BITS", 0, "each cipher has one key size; another size for Blowfish, CAST5 or RC2 is refused",
     [](Use use) { use.draft.key_bits = use.line.number(0); }, Tier::ignored},
    ignored("ncp-disable", "ciphers are always negotiated, and the one named by `cipher` is offered"),
    ignored("max-routes prng use-prediction-resistance http-proxy-retry http-proxy-timeout socks-proxy-retry "
            "comp-noadapt",
            "it is obsolete"),
    ignored("fast-io sndbuf rcvbuf socket-flags hash-size bcast-buffers tcp-queue-limit mtu-test mtu-disc "
            "tun-max-mtu tun-mtu-max",
            "vpn tunes this by itself"),
    ignored("stale-routes-check", "learnt addresses are bounded by max-routes-per-client, and go with their client"),
    ignored("nice", "start vpn under nice(1) instead"),
    ignored("disable-occ ifconfig-nowarn", "differences from the peer's options are only warned of"),
    {"providers", "NAME...", 0,
     "OpenSSL's default and legacy providers are loaded; any other, such as fips, is refused", read_providers,
     Tier::ignored},
    ignored("errors-to-stderr machine-readable-output", "it only changes the log's form"),
    ignored("management-log-cache management-up-down", "the management interface does not offer this"),
};

constexpr Option refused_table[] = {
    refused("pkcs11-id-management", "the card cannot be chosen while vpn runs; name it with pkcs11-id"),
    refused("cryptoapicert engine", "the key is where vpn cannot reach it; use pkcs11-id, or export it for `key`"),
    refused("auth-federate", "it is a vendor's browser login, and no password can succeed; use the vendor's client"),
    refused("scramble xormask xorptrpos obfuscate obfs-*",
            "it is a fork's obfuscation, and the peer would understand nothing; ask for a standard profile"),
    refused("no-iv no-replay", "it weakens the cryptography; remove it at both ends"),
    refused("tls-remote", "OpenVPN removed it; use verify-x509-name"),
    refused("compat-names no-name-remapping",
            "OpenVPN removed it; write subjects as `C=NL, CN=name` in verify-x509-name and scripts"),
    refused("client-cert-not-required", "OpenVPN removed it; use verify-client-cert none"),
    refused("ifconfig-pool-linear", "OpenVPN removed it; use topology p2p"),
    refused("management-client-pf ifconfig-push-constraint force-tls-key-material-export opt-verify replay-persist "
            "setcon",
            "skipping it would drop an access or safety control; remove it if you can do without"),
    refused("iproute vlan-* inetd",
            "skipping it would send traffic elsewhere or differently; remove it if you can do without"),
    refused("keying-material-exporter",
            "skipping it would leave a script without its input; remove it if you can do without"),
    refused("gremlin memstats", "it is for debugging OpenVPN; remove it"),
    refused("show-*", "only --show-ciphers, --show-digests and --show-pkcs11-ids are offered, on the command line"),
    refused("check test-crypto genkey mktun rmtun", "it is a command, not a directive; give it on the command line"),
};

}  // namespace

const Subject ignored_options{"Accepted and ignored", ignored_table};
const Subject refused_options{"Refused", refused_table};

}  // namespace vpn::options
