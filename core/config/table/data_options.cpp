#include "core/base/format.hpp"
#include "core/config/table/table.hpp"
#include "crypto/digest.hpp"
#include "crypto/encoding.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn::options {
namespace {

bool is_among(std::string_view word, std::string_view words) {
    return std::ranges::count(split(words, ' '), word) > 0;
}

/// Whether some OpenVPN might know the name, as opposed to its being a slip of the fingers.
bool is_real_cipher(std::string_view name) {
    const std::string upper = to_upper(name);
    const std::size_t hyphen = upper.rfind('-');
    return hyphen != std::string::npos &&
           is_among(upper.substr(hyphen + 1), "CBC CCM CFB CFB1 CFB8 CTR ECB GCM OCB OFB XTS") &&
           is_among(upper.substr(0, hyphen),
                    "AES-128 AES-192 AES-256 ARIA-128 ARIA-192 ARIA-256 CAMELLIA-128 CAMELLIA-192 CAMELLIA-256 "
                    "BF CAST5 DES DES-EDE DES-EDE3 DESX IDEA RC2 RC2-40 RC2-64 RC5 SEED SM4");
}

std::string advice_for(std::string_view name, const std::vector<std::string>& known, std::string_view otherwise) {
    const auto nearest = nearest_word(name, known);
    return nearest ? fmt::format("did you mean {}?", *nearest) : std::string{otherwise};
}

std::string cipher_name(const Directive& line, std::string_view name) {
    constexpr std::string_view advice = "vpn --show-ciphers lists those that are";
    if (const auto cipher = crypto::Cipher::find(name)) return cipher->name;
    if (is_real_cipher(name)) throw line.error(in_quotes(name) + " is not available", advice);
    std::vector<std::string> known;
    for (const crypto::Cipher& cipher : crypto::Cipher::all()) known.push_back(cipher.name);
    throw line.error(in_quotes(name) + " is not a cipher", advice_for(name, known, advice));
}

void read_cipher(Use use) {
    if (use.draft.place != Place::push) {
        use.draft.cipher = cipher_name(use.line, use.line.text(0));
        return;
    }
    const std::vector<std::string>& ours = use.config.data.ciphers;
    const auto cipher = crypto::Cipher::find(use.line.text(0));
    if (!cipher || std::ranges::count(ours, cipher->name) == 0) {
        throw use.line.bad_value(0, "is not among our ciphers, " + join(ours, ":"),
                                 "add it to data-ciphers if you trust it");
    }
    use.config.pushed.cipher = cipher->name;
}

void read_cipher_list(Use use) {
    std::vector<std::string> ciphers;
    const auto add = [&](const std::string& name) {
        if (std::ranges::count(ciphers, name) == 0) ciphers.push_back(name);
    };
    std::vector<std::string> dropped;
    for (std::string_view name : split(use.line.text(0), ':')) {
        const bool optional = name.starts_with('?');
        name.remove_prefix(optional ? 1 : 0);
        if (name == "DEFAULT") {
            std::ranges::for_each(default_ciphers, add);
        } else if (crypto::Cipher::find(name) || (!optional && !is_real_cipher(name))) {
            add(cipher_name(use.line, name));
        } else if (!optional) {
            dropped.emplace_back(name);
        }
    }
    if (ciphers.empty()) throw use.line.bad_value(0, "holds no usable cipher", "vpn --show-ciphers lists them");
    if (!dropped.empty()) use.draft.note(use.line.name, "not available, and left out: " + join(dropped, ", "));
    use.config.data.ciphers = std::move(ciphers);
}

void read_digest(Use use) {
    const std::string& name = use.line.text(0);
    const auto digest = crypto::Digest::find(name);
    if (!digest && !equal_ignoring_case(name, "none")) {
        std::vector<std::string> known;
        for (const crypto::Digest& each : crypto::Digest::all()) known.push_back(each.name());
        throw use.line.bad_value(0, "is not a digest", advice_for(name, known, "try SHA256"));
    }
    use.config.data.digest = digest ? digest->name() : "none";
}

void read_replay_window(Use use) {
    if (use.line.number<std::uint32_t>(0, 0, 65536) > ReplayWindow::max_size) {
        use.draft.note(use.line.name, fmt::format("the window is {} packets, no more", ReplayWindow::max_size));
    }
}

void read_comp_lzo(Use use) {
    const bool stub = use.line.has(0) && use.line.one_of(0, {"no", "yes", "adaptive"}) == 0;
    use.config.data.framing = stub ? Framing::lzo_stub : Framing::lzo;
    use.config.data.migrate_compression = false;
}

void read_compress(Use use) {
    DataConfig& data = use.config.data;
    data.migrate_compression = use.draft.place == Place::main && use.line.has(0) && use.line.text(0) == "migrate";
    if (data.migrate_compression) {
        data.framing = Framing::none;
    } else if (!use.line.has(0)) {
        data.framing = Framing::stub;
    } else {
        data.framing = use.line.choice<Framing>(0, {{"stub", Framing::stub},
                                                    {"stub-v2", Framing::stub_v2},
                                                    {"lz4", Framing::lz4},
                                                    {"lz4-v2", Framing::lz4_v2},
                                                    {"lzo", Framing::lzo}});
    }
}

void read_allow_compression(Use use) {
    using Allow = AllowCompression;
    use.config.data.allow_compression =
        use.line.choice<Allow>(0, {{"asym", Allow::receive}, {"yes", Allow::yes}, {"no", Allow::no}});
}

/// The rest of what it changes in OpenVPN, `allow-compression asym` and the fallback cipher, is the default here.
void read_compat_mode(Use use) {
    std::vector<unsigned> version;
    const std::vector<std::string_view> parts = split(use.line.text(0), '.');
    for (const std::string_view part : parts) {
        if (const auto number = parse_number<unsigned>(part)) version.push_back(*number);
    }
    if (parts.size() != 3 || version.size() != 3) {
        throw use.line.bad_value(0, "is not a version of OpenVPN", "write the peer's like 2.4.0");
    }
    use.draft.always_offers_cipher = version < std::vector{2U, 5U, 0U};
    if (use.draft.given("tls-version-min")) return;
    const bool has_only_tls_1_0 = version < std::vector{2U, 3U, 7U};
    use.config.tls.settings.min_version = has_only_tls_1_0 ? crypto::TlsVersion::v1_0 : crypto::TlsVersion::v1_2;
}

void read_loss_repair(Use use) {
    const Wish wish = use.line.choice<Wish>(0, {{"auto", Wish::on}, {"off", Wish::off}});
    if (wish == Wish::on && !repair_available()) {
        throw use.line.error("this vpn was built without ISA-L", "rebuild it with libisal-dev, or remove the line");
    }
    use.config.data.line.repair = wish;
}

void read_shaper(Use use) {
    constexpr std::uint32_t least = 100, most = 100'000'000;
    const std::string& word = use.line.text(0);
    const std::uint32_t limit = parse_number<std::uint32_t>(word).value_or(0);
    const Wish wish = equal_ignoring_case(word, "auto")  ? Wish::on
                      : equal_ignoring_case(word, "off") ? Wish::off
                                                         : Wish::unsaid;
    if (wish == Wish::unsaid && (limit < least || limit > most)) {
        throw use.line.bad_value(0, "is not a rate",
                                 fmt::format("give auto, off, or bytes a second from {} to {}", least, most));
    }
    use.config.data.line.shaping = wish;
    use.config.data.line.rate_limit = limit;
}

constexpr Traits is_cipher_list = in_main | in_client_file;
constexpr Traits is_framing = pushable | in_client_file | is_vital;

constexpr Option data_channel_table[] = {
    {"cipher", "NAME|none", pushable | is_vital | new_clients,
     "With `secret`, the cipher. With certificates, one to offer after `data-ciphers`, except on a server that has "
     "that list.",
     read_cipher},
    {"compat-mode", "X.Y.Z", in_main | new_clients,
     "Suit a peer of this OpenVPN version. Before 2.5.0, a server too adds `cipher` to its `data-ciphers`; before "
     "2.3.7, `tls-version-min` is 1.0 by default.",
     read_compat_mode},
    {"data-ciphers", "LIST", is_cipher_list | new_clients,
     "The ciphers to negotiate, best first (default `AES-256-GCM:AES-128-GCM:CHACHA20-POLY1305`). `?` marks one as "
     "optional.",
     read_cipher_list},
    {"ncp-ciphers", "LIST", is_cipher_list | new_clients,
     "The ciphers to negotiate, best first. The old name of `data-ciphers`.", read_cipher_list},
    {"data-ciphers-fallback", "NAME", in_main | new_clients, "The cipher for a peer that negotiates none.",
     [](Use use) { use.draft.fallback_cipher = cipher_name(use.line, use.line.text(0)); }},
    {"auth", "DIGEST|none", in_main | new_clients,
     "The HMAC of `tls-auth` and of ciphers that are not AEAD (default SHA1).", read_digest},
    {"replay-window", "PACKETS [SECONDS]", in_main | new_clients,
     "Changes nothing: the window in which late packets are accepted is always about 4,000 packets.",
     read_replay_window},
    {"comp-lzo", "[yes|no|adaptive]", is_framing | new_clients,
     "Frame packets for LZO compression, as the peer must too. With `no`, only the framing. `allow-compression` says "
     "whether to compress.",
     read_comp_lzo},
    {"compress", "[stub|stub-v2|lz4|lz4-v2|lzo|migrate]", is_framing | new_clients,
     "Frame packets for this compression, as the peer must too; `allow-compression` says whether to compress. With "
     "`migrate` a server moves its compressing clients to a stub.",
     read_compress},
    {"allow-compression", "asym|yes|no", in_main | new_clients,
     "`asym` (default) decompresses but never compresses. `yes` compresses too, which can reveal plaintext. `no` "
     "refuses both.",
     read_allow_compression},
    {"loss-repair", "auto|off", pushable | in_client_file | is_extension | new_clients,
     "Send as much redundancy as the measured loss calls for. On between two `vpn` ends over UDP, unless one says "
     "`off`.",
     read_loss_repair},
    {"shaper", "auto|off|BYTES", pushable | in_client_file | new_clients,
     "Pace what is sent, and queue it fairly. `auto` follows the line's rate, and is on between two `vpn` ends unless "
     "one says `off`. A number limits the bytes a second to any one peer.",
     read_shaper},
};

void read_auth_user_pass(Use use) {
    use.config.credentials.use_password = true;
    if (use.line.has(0) && use.line.text(0) != "stdin") {
        assign_file(use.draft.login_file, use.line);
    } else if (use.draft.login_file && !use.draft.login_file->path.empty()) {
        use.draft.login_file.reset();  // an inline block stays: profiles often have the bare directive as well
    }
}

void read_auth_retry(Use use) {
    using Retry = CredentialsConfig::Retry;
    use.config.credentials.retry = use.line.choice<Retry>(
        0, {{"none", Retry::none}, {"nointeract", Retry::no_interaction}, {"interact", Retry::interact}});
}

void read_static_challenge(Use use) {
    use.config.credentials.static_challenge = StaticChallenge{
        .prompt = use.line.text(0),
        .echo = use.line.number(1) != 0,
        .concatenate = use.line.has(2) && use.line.one_of(2, {"scrv1", "concat"}) == 1,
    };
}

void read_token_user(Use use) {
    const auto user = crypto::from_base64(use.line.text(0));
    if (!user || has_control_character(text_of(*user))) throw use.line.error("that is not a user name in base64", "");
    use.config.credentials.auth_token_user = text_of(*user);
}

constexpr Option credential_table[] = {
    {"auth-user-pass", "[FILE]", in_main | holds_file | needs_handshake,
     "Log in with a user name and password: asked for, or the file's first two lines.", read_auth_user_pass},
    {"auth-nocache", "", in_main, "Forget the password after each use.",
     [](Use use) { use.config.credentials.cache = false; }},
    {"auth-retry", "none|nointeract|interact", in_main,
     "After a rejected login: exit (default), try the same again, or ask again.", read_auth_retry},
    {"static-challenge", "PROMPT ECHO [scrv1|concat]", in_main | needs_handshake,
     "Ask for a one-time code as well as the password. ECHO is 1 to show it while it is typed.", read_static_challenge},
    {"auth-token", "TOKEN", pushable, "Send this token in place of the password.",
     [](Use use) { use.config.credentials.auth_token = std::string_view{use.line.text(0)}; }},
    {"auth-token-user", "BASE64", pushable, "The user name to send with `auth-token`.", read_token_user},
};

}  // namespace

const Subject data_channel_options{"Data channel", data_channel_table};
const Subject credential_options{"Passwords", credential_table};

}  // namespace vpn::options
