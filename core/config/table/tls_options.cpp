#include "core/base/format.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

using crypto::TlsRole;
using crypto::TlsVersion;

crypto::TlsOption tls_option(const Directive& line) {
    return {line.where(), filled_text(line)};
}

crypto::TlsOption algorithm_list(Use use) {
    return {use.line.where(), text_or_default(use)};
}

TlsRole certificate_role(const Directive& line) {
    return line.choice<TlsRole>(0, {{"client", TlsRole::client}, {"server", TlsRole::server}});
}

TlsVersion tls_version(const Directive& line) {
    const bool or_highest = line.keyword(1, "or-highest");
    if (or_highest && line.text(0) > "1.3" && line.text(0).find_first_not_of("0123456789.") == std::string::npos) {
        return TlsVersion::v1_3;
    }
    return line.choice<TlsVersion>(
        0,
        {{"1.0", TlsVersion::v1_0}, {"1.1", TlsVersion::v1_1}, {"1.2", TlsVersion::v1_2}, {"1.3", TlsVersion::v1_3}});
}

void read_dh(Use use) {
    if (use.line.text(0) == "none") {
        use.config.tls.settings.dh.reset();
    } else {
        assign_file(use.config.tls.settings.dh, use.line);
    }
}

/// The one in the argument, or those on the lines of an inline block.
std::vector<Buffer> fingerprints_in(const Directive& directive, bool sha256) {
    const std::string_view text = directive.block ? std::string_view{*directive.block} : directive.text(0);
    if (text == inline_marker) return {};
    std::vector<Buffer> fingerprints;
    for (const std::string_view line : split(text, '\n')) {
        const std::string_view digits = trim(line.substr(0, line.find_first_of("#;")));
        if (digits.empty()) continue;
        auto fingerprint = crypto::parse_digest(digits, sha256 ? 32 : 20);
        if (!fingerprint) {
            throw directive.error(fmt::format("that is not a SHA-{} fingerprint", sha256 ? 256 : 1),
                                  fmt::format("{}get it with: openssl x509 -noout -fingerprint -sha{} -in CERTIFICATE",
                                              sha256 ? "" : "put SHA256 after it if it is one, or ", sha256 ? 256 : 1));
        }
        fingerprints.push_back(std::move(*fingerprint));
    }
    return fingerprints;
}

void read_peer_fingerprints(Use use) {
    for (const Buffer& bytes : fingerprints_in(use.line, true)) {
        use.config.tls.settings.peer_fingerprints.push_back(Reader{bytes}.array<sizeof(crypto::Fingerprint)>());
    }
}

void read_issuer_hashes(Use use) {
    const bool sha256 = use.line.block || (use.line.has(1) && use.line.one_of(1, {"SHA1", "SHA256"}) == 1);
    for (const Buffer& hash : fingerprints_in(use.line, sha256)) use.config.tls.settings.issuer_hashes.push_back(hash);
}

void read_username_fields(Use use) {
    std::vector<crypto::TlsOption>& fields = use.config.tls.settings.username_fields;
    fields.clear();
    for (const std::string& field : use.line.args) fields.push_back({use.line.where(), field});
}

void read_name_check(Use use) {
    using Kind = crypto::NameCheck::Kind;
    crypto::NameCheck check{Kind::subject, use.line.text(0)};
    if (check.value.empty()) throw use.line.error("the name is empty", "give the name in the peer's certificate");
    if (use.line.has(1)) {
        check.kind = use.line.choice<Kind>(
            1, {{"subject", Kind::subject}, {"name", Kind::name}, {"name-prefix", Kind::name_prefix}});
    }
    use.config.tls.settings.verify_name = std::move(check);
}

void read_key_usages(Use use) {
    std::vector<unsigned> usages;
    for (std::size_t at = 0; use.line.has(at); ++at) {
        const std::string_view text = use.line.text(at);
        const auto usage = parse_number<unsigned>(text.substr(text.starts_with("0x") ? 2 : 0), 16);
        if (!usage) throw use.line.bad_value(at, "is not a key usage", "write it in hex, like a0");
        usages.push_back(*usage);
    }
    use.config.tls.settings.remote_cert_ku = std::move(usages);
}

void read_crl(Use use) {
    use.config.tls.crl_is_directory = use.line.keyword(1, "dir");
    assign_file(use.draft.crl, use.line);
}

void read_client_certificate(Use use) {
    using Need = crypto::ClientCertificate;
    use.config.tls.settings.client_certificate =
        use.line.choice<Need>(0, {{"require", Need::require}, {"optional", Need::optional}, {"none", Need::none}});
}

void read_certificate_profile(Use use) {
    using Profile = crypto::CertificateProfile;
    use.config.tls.settings.profile = use.line.choice<Profile>(0, {{"insecure", Profile::insecure},
                                                                   {"legacy", Profile::legacy},
                                                                   {"preferred", Profile::preferred},
                                                                   {"suiteb", Profile::suiteb}});
}

void read_askpass(Use use) {
    use.draft.passphrase_file.reset();  // an encrypted key is then asked for
    if (use.line.has(0) && use.line.text(0) != "stdin") assign_file(use.draft.passphrase_file, use.line);
}

constexpr Traits is_identity = in_main | needs_certificates;
constexpr Traits is_identity_file = is_identity | holds_file;

constexpr Option certificate_table[] = {
    {"ca", "FILE", is_identity_file | live, "The authorities whose certificates are accepted.",
     [](Use use) { assign_file(use.config.tls.settings.ca, use.line); }},
    {"capath", "FOLDER", is_identity | live,
     "A folder of the authorities whose certificates are accepted, and of their CRLs, as `openssl rehash` names them.",
     [](Use use) { use.config.tls.ca_directory = filled_text(use.line); }},
    {"cert", "FILE", is_identity_file | new_clients, "Our certificate, or its `pkcs11:` URI.",
     [](Use use) { assign_file(use.config.tls.settings.cert, use.line); }},
    {"key", "FILE", is_identity_file | new_clients,
     "The private key of `cert`, which may be encrypted, or its `pkcs11:` URI.",
     [](Use use) { assign_file(use.config.tls.settings.key, use.line); }},
    {"extra-certs", "FILE", is_identity_file | new_clients, "Intermediate certificates to send with ours.",
     [](Use use) { assign_file(use.config.tls.settings.extra_certs, use.line); }},
    {"pkcs12", "FILE", is_identity_file | new_clients,
     "Certificate, key and perhaps the CA in one file; base64 when inline.",
     [](Use use) { assign_file(use.config.tls.settings.pkcs12, use.line); }},
    {"askpass", "[FILE]", in_main | new_clients,
     "Ask for the key's passphrase or the card's PIN, or read it from this file's first line.", read_askpass},
    {"dh", "FILE|none", is_identity_file | new_clients,
     "Diffie-Hellman parameters, for clients that cannot use elliptic curves. Optional.", read_dh},
    {"peer-fingerprint", "SHA256", is_identity_file | live, "Accept the peer with this certificate. Needs no CA.",
     read_peer_fingerprints},
    {"remote-cert-tls", "client|server", is_identity | new_clients,
     "The peer's certificate must be meant for this role.",
     [](Use use) { use.config.tls.settings.remote_cert_tls = certificate_role(use.line); }},
    {"ns-cert-type", "client|server", is_identity | new_clients,
     "The peer's certificate must have this Netscape type. Obsolete: prefer `remote-cert-tls`.",
     [](Use use) { use.config.tls.settings.ns_cert_type = certificate_role(use.line); }},
    {"remote-cert-ku", "[HEX...]", is_identity | new_clients,
     "The peer's certificate must have one of these key usages.", read_key_usages},
    {"remote-cert-eku", "NAME|OID", is_identity | new_clients,
     "The peer's certificate must have this extended key usage.",
     [](Use use) { use.config.tls.settings.remote_cert_eku = tls_option(use.line); }},
    {"verify-x509-name", "NAME [subject|name|name-prefix]", is_identity | live,
     "The peer's certificate must have this subject (default), common name or start of a common name.",
     read_name_check},
    {"verify-hash", "HASH [SHA1|SHA256]", is_identity_file | live,
     "The CA that issued the peer's certificate must have this fingerprint: SHA1 by default, and SHA256 when inline.",
     read_issuer_hashes},
    {"x509-username-field", "FIELD...", is_identity,
     "Know the peer by these fields of its subject, joined by `_`, in place of the common name. `serialNumber` is the "
     "certificate's, and `ext:subjectAltName` or `ext:issuerAltName` the last e-mail address there.",
     read_username_fields},
    {"x509-track", "ATTRIBUTE", is_identity | new_clients,
     "Give scripts this field, extension, `SHA1` or `SHA256` of the peer's certificate as `X509_0_ATTRIBUTE`, in place "
     "of the whole subject. With `+` in front, for the whole chain.",
     [](Use use) { use.config.tls.settings.tracked.push_back(tls_option(use.line)); }},
    {"crl-verify", "FILE [dir]", is_identity_file | live,
     "Refuse the certificates in this list, or those whose serial numbers name files in this folder.", read_crl},
    {"verify-client-cert", "require|optional|none", is_identity | needs_server | live,
     "Whether clients need a certificate.", read_client_certificate},
    {"tls-cert-profile", "insecure|legacy|preferred|suiteb", is_identity | new_clients,
     "The weakest certificates to accept.", read_certificate_profile},
    {"tls-version-min", "VERSION [or-highest]", is_identity | new_clients,
     "The oldest TLS version to accept (default 1.2).",
     [](Use use) { use.config.tls.settings.min_version = tls_version(use.line); }},
    {"tls-version-max", "VERSION [or-highest]", is_identity | new_clients,
     "The newest TLS version to accept (default 1.3).",
     [](Use use) { use.config.tls.settings.max_version = tls_version(use.line); }},
    {"tls-cipher", "LIST", is_identity | new_clients, "Cipher suites up to TLS 1.2, by IANA's or OpenSSL's names.",
     [](Use use) { use.config.tls.settings.ciphers = algorithm_list(use); }},
    {"tls-ciphersuites", "LIST", is_identity | new_clients, "Cipher suites of TLS 1.3.",
     [](Use use) { use.config.tls.settings.ciphersuites = algorithm_list(use); }},
};

void read_tls_auth(Use use) {
    assign_file(use.draft.link.wrapping.tls_auth, use.line);
    if (use.line.has(1)) use.draft.link.key_direction = key_direction(use.line, 1);
}

void read_tls_crypt_v2(Use use) {
    WrappingConfig& wrapping = use.draft.link.wrapping;
    assign_file(wrapping.tls_crypt_v2, use.line);
    if (use.line.has(1)) wrapping.force_cookie = use.line.one_of(1, {"allow-noncookie", "force-cookie"}) == 1;
}

void read_groups(Use use) {
    use.config.tls.settings.groups = algorithm_list(use);
}

void read_renegotiation_age(Use use) {
    TlsConfig& tls = use.config.tls;
    tls.renegotiate_after = use.line.seconds(0);
    tls.renegotiate_after_min.reset();
    if (use.line.has(1)) tls.renegotiate_after_min = std::min(use.line.seconds(1), tls.renegotiate_after);
}

constexpr Traits is_wrapping_key = per_link | holds_file | needs_certificates;

constexpr Option control_channel_table[] = {
    {"tls-auth", "FILE [0|1]", is_wrapping_key | new_clients,
     "Sign control packets with this key and the `auth` digest.", read_tls_auth},
    {"key-direction", "0|1|bidirectional", per_link | new_clients,
     "Which half of the `tls-auth` or `secret` key to send with.",
     [](Use use) { use.draft.link.key_direction = key_direction(use.line, 0); }},
    {"tls-crypt", "FILE", is_wrapping_key | new_clients, "Sign and encrypt control packets with this key.",
     [](Use use) { assign_file(use.draft.link.wrapping.tls_crypt, use.line); }},
    {"tls-crypt-v2", "FILE [force-cookie|allow-noncookie]", is_wrapping_key | new_clients,
     "Sign and encrypt control packets with a key for each client. A client names its own key, and the server the one "
     "that unwraps them.",
     read_tls_crypt_v2},
    {"tls-crypt-v2-max-age", "DAYS", in_main | needs_certificates | new_clients,
     "Ignore clients whose `tls-crypt-v2` key is older than this, or has no timestamp.",
     [](Use use) { use.config.tls.max_client_key_days = use.line.number(0, 1); }},
    {"single-session", "", in_main | needs_handshake,
     "Let no new session take the place of the one peer's, until that has ended.",
     [](Use use) { use.config.tls.single_session = true; }},
    {"tls-groups", "LIST", in_main | needs_handshake | new_clients,
     "The groups for TLS's key exchange, between colons.", read_groups},
    {"ecdh-curve", "NAME", in_main | needs_handshake | new_clients,
     "The one group for TLS's key exchange; `tls-groups` takes several.", read_groups},
    {"tls-timeout", "SECONDS", in_main | new_clients,
     "Wait this long before resending a control packet, not by the measured round trip.",
     [](Use use) { use.config.tls.retransmit_timeout = Seconds{use.line.number(0, 1, 3600)}; }},
    {"hand-window", "SECONDS", in_main | new_clients, "How long a handshake may take (default 60).",
     [](Use use) { use.config.tls.handshake_window = use.line.seconds(0, 1); }},
    {"tran-window", "SECONDS", in_main | new_clients,
     "How long the old key is accepted after a renegotiation (default 3600).",
     [](Use use) { use.config.tls.transition_window = use.line.seconds(0); }},
    {"max-packet-size", "BYTES", in_main | new_clients,
     "The largest control packet, with its outer headers (default 1250). Also sets `mssfix BYTES mtu`.",
     [](Use use) {
         use.config.tls.max_packet_size = std::min(use.line.number(0, 154, 65535), 2048);
         use.draft.link.mssfix = SizeLimit{use.line.number<std::size_t>(0), SizeLimit::Of::outer_packet};
     }},
    {"reneg-sec", "SECONDS [LEAST]", in_main | new_clients,
     "Renew the data channel's keys at this age (default 3600), or at a random one from LEAST on; 0 leaves it to the "
     "peer.",
     read_renegotiation_age},
    {"reneg-bytes", "BYTES", in_main | new_clients, "Renew the data channel's keys after this many bytes.",
     [](Use use) { use.config.tls.renegotiate_bytes = use.line.number<std::uint64_t>(0); }},
    {"reneg-pkts", "PACKETS", in_main | new_clients, "Renew the data channel's keys after this many packets.",
     [](Use use) { use.config.tls.renegotiate_packets = use.line.number<std::uint64_t>(0); }},
    {"push-peer-info", "", in_main | needs_handshake | new_clients,
     "Send the server the `UV_` variables of `setenv`, and `IV_HWADDR` and `IV_PLAT_VER` if set there.",
     [](Use use) { use.config.tls.push_peer_info = true; }},
};

}  // namespace

const Subject certificate_options{"Certificates", certificate_table};
const Subject control_channel_options{"Control channel", control_channel_table};

}  // namespace vpn::options
