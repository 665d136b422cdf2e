#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/signature.hpp"
#include "crypto/pki/authority.hpp"
#include "crypto/tls/context.hpp"

namespace vpn::test {

/// Text as if it had been read from `path`.
crypto::InputFile input_file(std::string_view content, std::string_view path = "test.pem");

/// A fresh CA in memory; a second one is "another CA". Dates follow the real clock, as OpenSSL's checks do.
class TestPki {
public:
    using Purpose = crypto::CertificateRequest::Purpose;

    explicit TestPki(const std::string& name = "Test CA");

    [[nodiscard]] const std::string& ca() const { return ca_.certificate; }
    [[nodiscard]] const crypto::Credential& ca_credential() const { return ca_; }

    /// Valid between two days counted from today: (-10, -1) has expired.
    [[nodiscard]] crypto::Credential issue(const std::string& name, Purpose purpose, int from_day = -1,
                                           int to_day = 365) const;
    [[nodiscard]] crypto::Credential server(const std::string& name = "server") const;
    [[nodiscard]] crypto::Credential client(const std::string& name = "alice") const;

    /// A PEM CRL that lists these certificates, and the same as TlsContext takes it.
    [[nodiscard]] std::string crl(const std::vector<crypto::Credential>& revoked, int to_day = 365) const;
    [[nodiscard]] crypto::Revocations revocations(const std::vector<crypto::Credential>& revoked) const;

    /// Trusts this CA, presents `own`, and demands the other role of the peer (remote-cert-tls).
    [[nodiscard]] crypto::TlsSettings settings(crypto::TlsRole role, const crypto::Credential& own) const;
    /// Ready contexts, each with a new certificate.
    [[nodiscard]] std::shared_ptr<crypto::TlsContext> server_context(const std::string& name = "server") const;
    [[nodiscard]] std::shared_ptr<crypto::TlsContext> client_context(const std::string& name = "alice") const;

private:
    crypto::Credential ca_;
    crypto::Authority authority_;
};

/// What the holder of this PEM key answers. With `raw`, an RSA key signs the padded form.
KeyReply sign_as_holder(std::string_view key, const SignatureRequest& request, bool raw = false);

/// The context of the forward-secret --secret mode.
std::shared_ptr<crypto::TlsContext> psk_context(crypto::TlsRole role, const crypto::KeyBlock& static_key);

}  // namespace vpn::test
