#pragma once

#include <string>
#include <vector>

#include "crypto/pki/authority.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

inline constexpr int site_ca_days = 30 * 365;
/// A stock server reads the CRL after it has given up root. Whoever may open the folder could hold its lock.
inline constexpr unsigned site_folder_mode = 0711;

std::string site_path(const std::string& dir, std::string_view name);
/// Valid for `days`, and since yesterday, for the sake of clocks that lag. Throws ConfigError for absurd `days`.
crypto::CertificateRequest site_request(const std::string& name, crypto::CertificateRequest::Purpose purpose, int days,
                                        UnixTime now);
/// A CRL that is current from the CA's first day and for ever, so that neither age nor a wrong clock locks anyone out.
std::string sign_site_crl(const crypto::Authority& authority, UnixTime ca_start,
                          const std::vector<crypto::RevokedSerial>& revoked);

struct SiteClient {
    std::string name;
    crypto::CertificateInfo certificate;  ///< the newest
    bool revoked = false;
};

/// An existing site folder, locked for as long as this lives. Each change replaces one file atomically, so there is
/// no state in between. Everything throws Error.
class Site {
public:
    explicit Site(std::string dir);

    /// For a name that is new or revoked.
    void add_client(const std::string& name, int days, UnixTime now);
    /// New keys and a new certificate. Earlier ones work until they expire, so that the device is not cut off.
    void renew_client(const std::string& name, int days, UnixTime now);
    /// Revokes every certificate that the name has had. False if none was left to revoke.
    bool revoke_client(const std::string& name, UnixTime now);

    [[nodiscard]] SiteClient client(const std::string& name) const;
    /// Sorted.
    [[nodiscard]] std::vector<std::string> client_names() const;
    [[nodiscard]] crypto::SecretText profile(const std::string& name) const;

    /// A new certificate for the same key. Returns when it ends.
    UnixTime renew_server(int days, UnixTime now);

    /// False if server.conf does not name this folder's CRL, as after a move or a copy.
    [[nodiscard]] bool is_named_by_its_config() const;

private:
    [[nodiscard]] crypto::InputFile read(std::string_view name) const;
    [[nodiscard]] crypto::InputFile read_client(const std::string& name) const;
    [[nodiscard]] bool has_client(const std::string& name) const;
    [[nodiscard]] crypto::Authority authority() const;
    [[nodiscard]] crypto::CertificateRequest within_ca(crypto::CertificateRequest request, UnixTime now) const;
    [[nodiscard]] bool is_revoked(const crypto::CertificateInfo& certificate) const;
    void require_unrevoked(const std::string& name) const;
    void replace(std::string_view name, std::string_view content, mode_t mode) const;
    void issue_client(const std::string& name, int days, UnixTime now);

    std::string dir_;
    platform::Fd lock_;
    crypto::CertificateInfo ca_;
    std::vector<crypto::RevokedSerial> revoked_;
};

}  // namespace vpn::app
