#include "app/site/create.hpp"

#include "app/site/layout.hpp"
#include "app/site/site.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "crypto/key_file.hpp"
#include "crypto/random.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

struct NewSiteFile {
    std::string_view name;
    crypto::SecretText content;
    mode_t mode;
};

/// With the server's configuration last, so that a server cannot start on half a site.
std::vector<NewSiteFile> generate_site(const SitePlan& plan, const std::string& folder, UnixTime now) {
    using crypto::SecretText;
    using Purpose = crypto::CertificateRequest::Purpose;
    constexpr std::size_t max_common_name = 64;

    // The random part tells two sites' CAs apart in logs and trust stores.
    const std::string ca_name = "vpn site CA " + crypto::to_hex(crypto::random_bytes<4>());
    const crypto::CertificateRequest ca_request = site_request(ca_name, Purpose::authority, site_ca_days, now);
    const crypto::Credential ca = crypto::self_sign(ca_request);
    const crypto::Authority authority{{.content = SecretText{ca.certificate}}, {.content = ca.key}};
    const crypto::Credential server =
        authority.issue(site_request(plan.host.substr(0, max_common_name), Purpose::server, default_server_days, now));
    return {
        {site_file::ca_key, ca.key, platform::private_file},
        {site_file::ca_certificate, SecretText{ca.certificate}, platform::public_file},
        {site_file::server_key, server.key, platform::private_file},
        {site_file::server_certificate, SecretText{server.certificate}, platform::public_file},
        {site_file::wrap_key, crypto::generate_v2_server_key(), platform::private_file},
        {site_file::crl, SecretText{sign_site_crl(authority, ca_request.not_before, {})}, platform::public_file},
        {site_file::client_config, SecretText{client_config_text(plan)}, platform::public_file},
        {site_file::server_config, SecretText{server_config_text(plan, folder)}, platform::public_file},
    };
}

void require_vacant_site(const std::string& dir, const std::vector<NewSiteFile>& files) {
    if (platform::file_exists(site_path(dir, site_file::format))) {
        throw Error{fmt::format("{} is a site already", dir),
                    "add to it with 'vpn client add', or choose another folder"};
    }
    const bool was_interrupted = platform::file_exists(site_path(dir, site_file::unfinished));
    for (const std::string& name : platform::list_directory(dir)) {
        const bool is_ours =
            name == site_file::unfinished ||
            std::any_of(files.begin(), files.end(), [&](const NewSiteFile& file) { return file.name == name; });
        if ((was_interrupted && is_ours) || platform::is_draft_name(name) || name == "lost+found") continue;
        throw Error{fmt::format("{} is not empty: it holds {}", dir, printable(name)), "choose a new or empty folder"};
    }
}

/// In the reverse of their order, so that whatever a kill leaves is still marked unfinished.
void remove_site_files(const std::string& dir, const std::vector<NewSiteFile>& files) {
    for (auto file = files.rbegin(); file != files.rend(); ++file) platform::remove_file(site_path(dir, file->name));
    platform::remove_file(site_path(dir, site_file::unfinished));
    platform::remove_drafts(dir);
}

void write_site_files(const std::string& dir, const std::vector<NewSiteFile>& files) {
    const std::string marker = site_path(dir, site_file::unfinished);
    platform::create_file(marker, fmt::format("{}\n", site_file::format_line), platform::public_file);
    for (const NewSiteFile& file : files) platform::create_file(site_path(dir, file.name), file.content, file.mode);
    platform::rename_file(marker, site_path(dir, site_file::format));
}

}  // namespace

void create_site(const std::string& dir, const SitePlan& plan, UnixTime now) {
    const std::string absolute = platform::absolute_path(dir);
    if (dir.empty() || printable(absolute) != absolute) {
        throw ConfigError{"init", fmt::format("the folder '{}' cannot be named in a configuration", printable(dir)),
                          "choose a path without control characters"};
    }
    platform::make_directories(dir, site_folder_mode);
    const platform::Fd lock = platform::lock_file(dir + "/.");
    const std::vector<NewSiteFile> files = generate_site(plan, platform::real_path(dir), now);
    require_vacant_site(dir, files);
    platform::set_mode(dir, site_folder_mode);
    remove_site_files(dir, files);
    try {
        write_site_files(dir, files);
    } catch (const Error&) {
        remove_site_files(dir, files);
        throw;
    }
}

}  // namespace vpn::app
