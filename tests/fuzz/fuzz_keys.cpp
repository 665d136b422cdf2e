// Every kind of key file, wrapped client keys, a peer's certificate, and the TLS stream of a stranger.
// The first byte picks the reader.

#include <cstdlib>

#include "core/base/text.hpp"
#include "crypto/key_file.hpp"
#include "crypto/tls/attributes.hpp"
#include "crypto/tls/session.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/test_pki.hpp"

namespace {

using namespace vpn;
using namespace vpn::crypto;

struct Fixtures {
    test::TestPki pki;
    TlsSettings settings = pki.settings(TlsRole::server, pki.server());
    std::array<std::shared_ptr<TlsContext>, 4> contexts{pki.server_context(), pki.client_context(),
                                                        test::psk_context(TlsRole::server, {}),
                                                        test::psk_context(TlsRole::client, {})};
};

const Fixtures& fixtures() {
    static const Fixtures instance;
    return instance;
}

void load_context(std::optional<InputFile> TlsSettings::*member, const InputFile& file) {
    TlsSettings settings = fixtures().settings;
    settings.*member = file;
    static_cast<void>(TlsContext{settings}.warnings(0));
}

void load_crl(const InputFile& file) {
    TlsContext context{fixtures().settings};  // It remembers each CRL, so no two inputs share one.
    context.set_revocations({.lists = {file}}, 0);
    static_cast<void>(context.warnings(0));
}

void unwrap(Bytes packet) {
    const KeyBlock server_key;
    if (unwrap_client_key(server_key, trailing_wrapped_key(packet))) std::abort();  // That would be a forgery.
    const Buffer wrapped = wrap_client_key(server_key, KeyBlock{packet}, packet);
    if (unwrap_client_key(server_key, wrapped).has_value() != (wrapped.size() <= max_wrapped_key_size)) std::abort();
}

void pick_attributes(Bytes der) {
    static const Attributes attributes{{
        .username_fields = {{"", "serialNumber"}, {"", "ext:subjectAltName"}, {"", "OU"}},
        .tracked = {{"", "O"}, {"", "SHA1"}, {"", "subjectAltName"}, {"", "certificatePolicies"}},
    }};
    const std::uint8_t* start = der.data();
    const Certificate certificate{d2i_X509(nullptr, &start, static_cast<long>(der.size()))};
    if (!certificate) return;
    CertificateInfo info = describe(certificate.get());
    attributes.track(certificate.get(), 0, info);
    info.fields.emplace_back("", attributes.rename(certificate.get(), info));
    info.fields.emplace_back("", info.common_name);
    for (const auto& [name, value] : info.fields) {
        if (printable(value) != value) std::abort();
    }
}

void talk_tls(Bytes stream) {
    for (const auto& context : fixtures().contexts) {
        TlsSession session{context};
        session.feed(stream);
        if (session.state() == TlsSession::State::established) std::abort();
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size == 0) return 0;
    fixtures();
    test::rewind_randomness();
    const Bytes input{data + 1, size - 1};
    const InputFile file = test::input_file(text_of(input));
    try {
        switch (data[0]) {
            case 's': parse_key(KeyKind::shared, file); break;
            case 'v': parse_key(KeyKind::v2_server, file); break;
            case 'V': parse_v2_client_key(file); break;
            case 'a': load_context(&TlsSettings::ca, file); break;
            case 'c': load_context(&TlsSettings::cert, file); break;
            case 'k': load_context(&TlsSettings::key, file); break;
            case 'p': load_context(&TlsSettings::pkcs12, file); break;
            case 'd': load_context(&TlsSettings::dh, file); break;
            case 'r': load_crl(file); break;
            case 'x': pick_attributes(input); break;
            case 't': talk_tls(input); break;
            default: unwrap(input);
        }
    } catch (const ConfigError&) {
        return 0;  // A refusal is a right answer; any other exception is a finding.
    }
    return 0;
}
