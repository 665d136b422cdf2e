#pragma once

#include <string>
#include <vector>

#include "app/site/client_file.hpp"
#include "app/site/commands.hpp"
#include "app/site/networks.hpp"
#include "app/site/server_file.hpp"
#include "crypto/pki/authority.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

inline constexpr int site_ca_days = 30 * 365;
/// A stock server reads the CRL after it has given up root. Whoever may open the folder could hold its lock.
inline constexpr unsigned site_folder_mode = 0711;
inline constexpr unsigned private_folder_mode = 0700;

/// Throws ConfigError unless it is safe as a file name, a common name and a word in a script.
void require_site_name(std::string_view kind, const std::string& name);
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

/// An existing site folder, locked for as long as this lives. Files are replaced atomically, and in an order that is
/// safe to cut short: a client's own file comes before its certificate, and `format` after all else of an upgrade.
/// branches.conf only repeats what the clients' files say. Everything throws Error.
class Site {
public:
    explicit Site(std::string dir);

    /// For a name that is new or revoked. A revoked one keeps what `options` do not change.
    void add_client(const std::string& name, int days, const ClientOptions& options, UnixTime now);
    void change_client(const std::string& name, const ClientOptions& options);
    /// New keys and a new certificate. Earlier ones work until they expire, so that the device is not cut off.
    void renew_client(const std::string& name, int days, UnixTime now);
    /// Revokes every certificate that the name has had, or all but the newest. False if none was left to revoke.
    bool revoke_client(const std::string& name, bool only_earlier, UnixTime now);
    /// Stops routing the subnets of a client that has been revoked. False if it has none.
    bool withdraw_subnets(const std::string& name);

    [[nodiscard]] SiteClient client(const std::string& name) const;
    /// Empty if it has none.
    [[nodiscard]] ClientFile client_file(const std::string& name) const;
    /// Sorted.
    [[nodiscard]] std::vector<std::string> client_names() const;
    [[nodiscard]] crypto::SecretText profile(const std::string& name) const;

    /// A new certificate for the same key. Returns when it ends.
    UnixTime renew_server(int days, UnixTime now);

    /// From format 1 to 2, and without `force` only while no server runs. False if it was there already.
    bool upgrade(bool force);
    [[nodiscard]] bool is_upgraded() const { return is_upgraded_; }
    [[nodiscard]] ServerFile server_file() const;

private:
    [[nodiscard]] crypto::InputFile read(std::string_view name) const;
    [[nodiscard]] crypto::InputFile read_client(const std::string& name) const;
    [[nodiscard]] bool has_client(const std::string& name) const;
    [[nodiscard]] crypto::Authority authority() const;
    [[nodiscard]] crypto::CertificateRequest within_ca(crypto::CertificateRequest request, UnixTime now) const;
    [[nodiscard]] bool is_revoked(const crypto::CertificateInfo& certificate) const;
    void require_unrevoked(const std::string& name) const;
    void replace(std::string_view name, std::string_view content, mode_t mode) const;
    void prepare_folder(std::string_view name) const;
    [[nodiscard]] crypto::SecretText issue_client(const std::string& name, int days, UnixTime now) const;

    // Groups and branches: site_settings.cpp.
    void write_settings(const std::string& name, const ClientOptions& options) const;
    void require_safe_to_write(const std::string& name, const ClientFile& file) const;
    void require_group(const std::string& group) const;
    void require_server_line(std::string_view directive, std::string_view name) const;
    /// Of the clients that are not revoked.
    [[nodiscard]] std::vector<Branch> branches_except(const std::string& name) const;

    std::string dir_;
    platform::Fd lock_;
    bool is_upgraded_;
    crypto::CertificateInfo ca_;
    std::vector<crypto::RevokedSerial> revoked_;
};

}  // namespace vpn::app
