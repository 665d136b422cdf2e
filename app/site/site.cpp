#include "app/site/site.hpp"

#include <sys/stat.h>

#include "app/site/enrolment.hpp"
#include "core/base/format.hpp"
#include "crypto/key_file.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

using CertificatePurpose = crypto::CertificateRequest::Purpose;

std::string client_keys_name(const std::string& name) {
    require_site_name("client", name);
    return fmt::format("{}/{}{}", site_file::clients, name, site_file::client_suffix);
}

platform::Fd lock_site(const std::string& dir) {
    if (platform::file_exists(site_path(dir, site_file::unfinished))) {
        throw ConfigError{dir, "'vpn init' has not finished here", "run it again"};
    }
    // A folder that we may not enter is not missing: then locking it gives the true reason.
    platform::Fd lock = platform::file_exists(dir) ? platform::lock_file(dir + "/.") : platform::Fd{};
    if (!platform::file_exists(site_path(dir, site_file::format))) {
        throw ConfigError{dir, "this is not a site folder", "name one with --dir, or make one with 'vpn init'"};
    }
    return lock;
}

bool has_newest_format(const std::string& dir) {
    const std::string path = site_path(dir, site_file::format);
    const std::string format{trim(platform::read_file(path))};
    if (format != site_file::format_line && format != site_file::first_format_line) {
        throw ConfigError{path, fmt::format("this version does not know the format '{:.40}'", printable(format)),
                          "use a newer vpn"};
    }
    return format == site_file::format_line;
}

/// The blocks of a PEM file that have this label, in order, without their last line end. There is at least one.
std::vector<std::string_view> pem_blocks(const crypto::InputFile& file, std::string_view label) {
    const std::string begin = fmt::format("-----BEGIN {}-----", label);
    const std::string end = fmt::format("-----END {}-----", label);
    const std::string_view text = file.content;
    std::vector<std::string_view> blocks;
    for (std::size_t start = text.find(begin); start != std::string_view::npos; start = text.find(begin, start + 1)) {
        const std::size_t stop = text.find(end, start);
        if (stop != std::string_view::npos) blocks.push_back(text.substr(start, stop + end.size() - start));
    }
    if (blocks.empty()) throw file.error(fmt::format("holds no {}", label), "restore it from a backup");
    return blocks;
}

}  // namespace

void require_site_name(std::string_view kind, const std::string& name) {
    if (is_site_name(name)) return;
    throw ConfigError{kind, fmt::format("'{}' cannot be a name", printable(name)),
                      "use up to 64 letters, digits and . _ - @, starting with a letter or digit, and not DEFAULT"};
}

std::string site_path(const std::string& dir, std::string_view name) {
    return platform::absolute_path(std::string{name}, dir);
}

crypto::CertificateRequest site_request(const std::string& name, CertificatePurpose purpose, int days, UnixTime now) {
    if (days < 1 || days > site_ca_days) {
        throw ConfigError{"--days", fmt::format("{} is out of range", days), fmt::format("use 1 to {}", site_ca_days)};
    }
    return {name, purpose, now - crypto::seconds_per_day, now + days * crypto::seconds_per_day};
}

std::string sign_site_crl(const crypto::Authority& authority, UnixTime ca_start,
                          const std::vector<crypto::RevokedSerial>& revoked) {
    constexpr UnixTime end_of_9999 = 253'402'300'799;  // RFC 5280's date for "no expiry"
    return authority.sign_crl(revoked, ca_start, end_of_9999);
}

Site::Site(std::string dir)
    : dir_{std::move(dir)},
      lock_{lock_site(dir_)},
      is_upgraded_{has_newest_format(dir_)},
      ca_{crypto::describe_certificates(read(site_file::ca_certificate)).front()},
      revoked_{crypto::read_own_crl(read(site_file::crl), read(site_file::ca_certificate))} {}

void Site::add_client(const std::string& name, int days, const ClientOptions& options, UnixTime now) {
    if (has_client(name) && !client(name).revoked) {
        throw Error{fmt::format("the client {} exists already", name),
                    fmt::format("'vpn client show {}' prints its profile again", name)};
    }
    const crypto::SecretText keys = issue_client(name, days, now);
    write_settings(name, options);
    prepare_folder(site_file::clients);
    replace(client_keys_name(name), keys, platform::private_file);
}

void Site::change_client(const std::string& name, const ClientOptions& options) {
    require_unrevoked(name);
    write_settings(name, options);
}

void Site::renew_client(const std::string& name, int days, UnixTime now) {
    require_unrevoked(name);
    prepare_folder(site_file::clients);
    replace(client_keys_name(name), issue_client(name, days, now), platform::private_file);
}

bool Site::revoke_client(const std::string& name, bool only_earlier, UnixTime now) {
    std::vector<crypto::CertificateInfo> certificates = crypto::describe_certificates(read_client(name));
    if (only_earlier) certificates.erase(certificates.begin());
    std::vector<crypto::RevokedSerial> revoked = revoked_;
    for (const crypto::CertificateInfo& certificate : certificates) {
        if (!is_revoked(certificate)) revoked.push_back({certificate.serial, now});
    }
    if (revoked.size() == revoked_.size()) return false;
    replace(site_file::crl, sign_site_crl(authority(), ca_.not_before, revoked), platform::public_file);
    revoked_ = std::move(revoked);
    return true;
}

SiteClient Site::client(const std::string& name) const {
    const crypto::CertificateInfo newest = crypto::describe_certificates(read_client(name)).front();
    return {name, newest, is_revoked(newest)};
}

std::vector<std::string> Site::client_names() const {
    std::vector<std::string> names;
    for (const std::string& file : platform::list_directory(site_path(dir_, site_file::clients))) {
        if (!file.ends_with(site_file::client_suffix)) continue;
        const std::string name = file.substr(0, file.size() - site_file::client_suffix.size());
        if (is_site_name(name)) names.push_back(name);
    }
    std::ranges::sort(names);
    return names;
}

crypto::SecretText Site::profile(const std::string& name) const {
    require_unrevoked(name);
    crypto::SecretText text{fmt::format("# The profile of {}. It holds private keys: keep it secret.\n", name)};
    text.append(trim(read(site_file::client_config).content)).append("\n");
    if (const ClientFile file = client_file(name); !file.totp.empty() || has_own_totp(file)) text.append(code_request);
    const auto add_inline = [&](std::string_view tag, const crypto::InputFile& file, std::string_view label) {
        text.append(fmt::format("<{}>\n", tag))
            .append(pem_blocks(file, label).front())
            .append(fmt::format("\n</{}>\n", tag));
    };
    const crypto::InputFile own = read_client(name);
    add_inline("ca", read(site_file::ca_certificate), "CERTIFICATE");
    add_inline("cert", own, "CERTIFICATE");
    add_inline("key", own, "PRIVATE KEY");
    add_inline("tls-crypt-v2", own, "OpenVPN tls-crypt-v2 client key");
    return text;
}

UnixTime Site::renew_server(int days, UnixTime now) {
    const std::string name = crypto::describe_certificates(read(site_file::server_certificate)).front().common_name;
    const crypto::CertificateRequest request =
        within_ca(site_request(name, CertificatePurpose::server, days, now), now);
    replace(site_file::server_certificate, authority().certify(request, read(site_file::server_key)),
            platform::public_file);
    return request.not_after;
}

bool Site::upgrade(bool force) {
    if (is_upgraded_) return false;
    const ServerFile server = server_file();
    const crypto::SecretText config = server.upgraded_text();
    const auto require_unused = [&](std::string_view name, std::string_view ours) {
        const std::string path = site_path(dir_, name);
        if (platform::file_exists(path) && platform::read_file(path) != ours)
            throw ConfigError{path, "format 2 has its own use for this name", "rename your file"};
    };
    require_unused(site_file::branches, branches_text({}));
    if (!server.says("ifconfig-pool-persist")) require_unused(site_file::addresses, "");
    if (!force) server.require_stopped();
    prepare_folder(site_file::client_files);
    prepare_folder(site_file::groups);
    platform::remove_drafts(dir_);
    replace(site_file::branches, branches_text({}), platform::public_file);
    if (!platform::file_exists(site_path(dir_, site_file::addresses)))
        replace(site_file::addresses, "", platform::public_file);
    struct stat old {};  // its mode stays, for it may hold inline keys
    if (::stat(site_path(dir_, site_file::server_config).c_str(), &old) != 0) old.st_mode = platform::private_file;
    replace(site_file::server_config, config, old.st_mode & 0777);
    replace(site_file::format, fmt::format("{}\n", site_file::format_line), platform::public_file);
    is_upgraded_ = true;
    return true;
}

ServerFile Site::server_file() const {
    return {dir_, read(site_file::server_config).content};
}

crypto::InputFile Site::read(std::string_view name) const {
    const std::string path = site_path(dir_, name);
    return {"site", path, platform::read_file<crypto::SecretText>(path)};
}

/// A server may read the file at the far end of a link, and the site's owner must still be able to after a `sudo`.
void Site::replace(std::string_view name, std::string_view content, mode_t mode) const {
    const std::string path = platform::follow_safe_link(site_path(dir_, name));
    platform::replace_file(path, content, mode);
    platform::match_owner(path, site_path(dir_, site_file::ca_key));
}

crypto::InputFile Site::read_client(const std::string& name) const {
    if (!has_client(name)) throw Error{fmt::format("there is no client {}", name), "see 'vpn client list'"};
    return read(client_keys_name(name));
}

bool Site::has_client(const std::string& name) const {
    return platform::file_exists(site_path(dir_, client_keys_name(name)));
}

crypto::Authority Site::authority() const {
    return {read(site_file::ca_certificate), read(site_file::ca_key)};
}

crypto::CertificateRequest Site::within_ca(crypto::CertificateRequest request, UnixTime now) const {
    if (now < ca_.not_before || now >= ca_.not_after) {
        throw Error{fmt::format("the site's CA is valid only from {} to {}", crypto::format_date(ca_.not_before),
                                crypto::format_date(ca_.not_after)),
                    "check this machine's clock, or make a new site"};
    }
    request.not_after = std::min(request.not_after, ca_.not_after);
    return request;
}

bool Site::is_revoked(const crypto::CertificateInfo& certificate) const {
    return std::ranges::count(revoked_, certificate.serial, &crypto::RevokedSerial::serial) > 0;
}

void Site::require_unrevoked(const std::string& name) const {
    if (!client(name).revoked) return;
    throw Error{fmt::format("the client {} is revoked", name),
                fmt::format("'vpn client add {}' lets it in again", name)};
}

crypto::SecretText Site::issue_client(const std::string& name, int days, UnixTime now) const {
    const crypto::Credential credential =
        authority().issue(within_ca(site_request(name, CertificatePurpose::client, days, now), now));
    const crypto::GuardedKey wrap_key = crypto::parse_key(crypto::KeyKind::v2_server, read(site_file::wrap_key));
    crypto::SecretText content{credential.certificate};
    content += credential.key;
    content += crypto::generate_v2_client_key(*wrap_key, crypto::timestamp_metadata(now));
    if (has_client(name)) {
        // The earlier certificates stay on record, for revoking.
        const crypto::InputFile earlier = read_client(name);
        for (const std::string_view certificate : pem_blocks(earlier, "CERTIFICATE"))
            content.append(certificate).append("\n");
    }
    return content;
}

void Site::prepare_folder(std::string_view name) const {
    const std::string folder = platform::follow_safe_link(site_path(dir_, name));
    platform::make_directories(folder, private_folder_mode);
    platform::match_owner(folder, site_path(dir_, site_file::ca_key));
    platform::remove_drafts(folder);
}

}  // namespace vpn::app
