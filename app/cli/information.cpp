#include "app/cli/actions.hpp"

#include <unistd.h>

#include "core/base/format.hpp"
#include "core/base/version.hpp"
#include "core/config/reference.hpp"
#include "core/data/peer_options.hpp"
#include "crypto/digest.hpp"
#include "crypto/stages/stage.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

/// Fits a terminal of 80 by 24, with the prompt.
constexpr std::string_view short_help = R"(    vpn --genkey secret key            # once; copy it to the other machine
    server$ vpn --secret key
    laptop$ vpn --remote host --secret key
    laptop$ ping 10.8.0.1

Usage: vpn [FILE.ovpn] [--DIRECTIVE ARGUMENT...]...    as for OpenVPN; as root
  --remote HOST [PORT]   --proto udp|tcp   --port N   where the other end is
  --route NET/BITS       --redirect-gateway           what goes in the tunnel
  --nat                  --kill-switch                be a gateway; never leak
  --keepalive 10 60      --verb 0..11                 liveness; logging
  --daemon --wait        return once the tunnel carries traffic
  --check  --test-crypto  --show-pkcs11-ids           check the setup, and stop

Commands, each with its own --help:
  vpn status | down | reload | kick    see and control running tunnels
  vpn doctor [NAME|FILE]               why is it slow, or not connecting?
  vpn exec FLAGS -- COMMAND            run one command behind a tunnel
  vpn init | client | server           make and manage a site's certificates
  vpn bench                            measure this machine

More: man vpn, --help all|DIRECTIVE, --version, --show-ciphers, --show-digests
Exit: 0 done, 1 failed, 2 configuration, 3 login, 4 unreachable, 5 privilege
)";

std::string_view remark_on(const crypto::Cipher& cipher) {
    if (cipher.has_small_blocks()) return "weak: 64-bit blocks";
    if (cipher.is_aead()) return "recommended";
    return cipher.suits_static_key() ? "with --secret, OpenVPN's static-key mode" : "with certificates only";
}

}  // namespace

void print(std::string_view text) {
    platform::write_all(STDOUT_FILENO, text, "standard output");
}

void print_help(std::string_view topic) {
    if (topic.empty()) return print(short_help);
    if (topic == "all") return print(describe_directives());
    if (topic == "flags") return print(list_flags());
    if (topic == "markdown") return print(directive_reference());
    print(describe_directive(topic));
}

void print_version() {
    // NetworkManager and install scripts choose their flags by the first two words.
    print(fmt::format("OpenVPN 2.6.0 compatible: vpn {}\nAES-GCM: {}; compression: LZ4{}\n", version(),
                      crypto::library_for(crypto::Cipher::find("AES-256-GCM").value_or(crypto::Cipher{})),
                      lzo_available() ? ", LZO" : ""));
}

void print_ciphers() {
    std::string text;
    for (const crypto::Cipher& cipher : crypto::Cipher::all()) {
        text += fmt::format("{:<20}{:>4}-bit key  {}\n", cipher.name, cipher.key_size * 8, remark_on(cipher));
    }
    print(text + fmt::format("{:<34}not encrypted; with --auth none, not protected\n", "none"));
}

void print_digests() {
    std::string text;
    for (const crypto::Digest& digest : crypto::Digest::all()) {
        text += fmt::format("{:<20}{:>4} bits\n", digest.name(), digest.size() * 8);
    }
    print(text);
}

}  // namespace vpn::app
