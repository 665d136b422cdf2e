// The part of a Site that keeps clients' groups, subnets and secrets.

#include "app/site/enrolment.hpp"
#include "app/site/site.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "crypto/totp.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

std::string client_file_name(std::string_view name) {
    return fmt::format("{}/{}", site_file::client_files, name);
}

ClientFile changed_client_file(ClientFile file, const ClientOptions& options) {
    if (options.group || options.no_group) file.group = options.group.value_or("");
    if (!options.subnets.empty() || options.no_subnets) file.subnets.clear();
    for (const std::string& text : options.subnets) {
        file.subnets.push_back(network_flag("--subnet", text));
        refuse_reserved("--subnet", file.subnets.back());
    }
    if (!options.totp && !options.no_totp) return file;
    if (has_own_totp(file)) {
        throw ConfigError{options.totp ? "--totp" : "--no-totp", "the client's file in ccd has a totp line of your own",
                          "remove that first"};
    }
    file.totp = options.totp ? crypto::TotpSecret::generate() : "";
    return file;
}

void add_branch(std::vector<Branch>& branches, Branch added) {
    for (const auto& [client, subnet] : branches) {
        if (!overlap(subnet, added.subnet)) continue;
        throw bad_site_flag("--subnet", added.subnet.to_string(), fmt::format("overlaps {} of {}", subnet, client),
                            "give each branch a network of its own");
    }
    branches.push_back(std::move(added));
}

}  // namespace

ClientFile Site::client_file(const std::string& name) const {
    const std::string path = site_path(dir_, client_file_name(name));
    if (!is_upgraded_ || !platform::file_exists(path)) return {};
    return ClientFile::parse(read(client_file_name(name)).content, path);
}

void Site::write_settings(const std::string& name, const ClientOptions& options) const {
    if (!is_upgraded_ && options != ClientOptions{}) {
        throw ConfigError{dir_, "this site has format 1, which keeps no settings for a client",
                          fmt::format("run 'vpn server upgrade --dir {}' first", quote_word(dir_))};
    }
    const ClientFile before = client_file(name);
    const ClientFile file = changed_client_file(before, options);
    if (options.group || !file.group.empty()) require_group(file.group);
    if (file.text() != file.other_lines) require_server_line("client-config-dir", site_file::client_files);
    const bool is_branch = !file.subnets.empty() || options.no_subnets;
    std::vector<Branch> branches = is_branch ? branches_except(name) : std::vector<Branch>{};
    for (const Network& subnet : file.subnets) {
        require_server_line("config", site_file::branches);
        server_file().require_room_for(subnet);
        add_branch(branches, {name, subnet});
    }

    if (file != before) {
        require_safe_to_write(name, file);
        prepare_folder(site_file::client_files);
        if (file == ClientFile{}) {
            platform::remove_file(site_path(dir_, client_file_name(name)));
        } else {
            replace(client_file_name(name), file.text(), platform::private_file);
        }
    }
    if (is_branch) replace(site_file::branches, branches_text(branches), platform::public_file);
}

/// No client may lose its access rules as a side effect.
void Site::require_safe_to_write(const std::string& name, const ClientFile& file) const {
    const std::string path = site_path(dir_, client_file_name(name));
    if (platform::is_link(path))
        throw ConfigError{path, "this is a link, so other clients may share the file", "put a copy in its place"};
    if (file == ClientFile{}) return;
    if (const ServerFile server = server_file();
        server.says("username-as-common-name") && !server.says("ccd-exclusive"))
        log::warning("under username-as-common-name, this holds only for a login as '{}'; add ccd-exclusive", name);
    const std::string fallback = site_path(dir_, client_file_name("DEFAULT"));
    if (!platform::file_exists(fallback)) return;
    if (file.group.empty() && !platform::file_exists(path)) {
        throw ConfigError{fallback, fmt::format("this would no longer apply to {}", name),
                          fmt::format("give it a --group, or first copy what it should keep to {}", path)};
    }
    log::warning("{} has a file of its own, so {} does not apply to it", name, client_file_name("DEFAULT"));
}

bool Site::withdraw_subnets(const std::string& name) {
    if (client_file(name).subnets.empty()) return false;
    replace(site_file::branches, branches_text(branches_except(name)), platform::public_file);
    return true;
}

void Site::require_group(const std::string& group) const {
    require_site_name("--group", group);
    const std::string folder = site_path(dir_, site_file::groups);
    if (platform::is_plain_file(site_path(folder, group))) return;
    const auto nearest = nearest_word(group, platform::list_directory(folder));
    throw ConfigError{"--group", fmt::format("there is no group {}", group),
                      nearest ? fmt::format("did you mean {}?", printable(*nearest))
                              : fmt::format("write its directives into {} first", site_path(folder, group))};
}

/// Or a contractor would be in a group that nothing enforces.
void Site::require_server_line(std::string_view directive, std::string_view name) const {
    if (const ServerFile server = server_file(); server.says("site") && server.names(directive, name)) return;
    throw ConfigError{site_path(dir_, site_file::server_config), fmt::format("the server would not read {}", name),
                      fmt::format("put `{} {}` below a line `site`", directive, name)};
}

std::vector<Branch> Site::branches_except(const std::string& name) const {
    std::vector<Branch> branches;
    for (const std::string& other : client_names()) {
        if (other == name) continue;
        for (const Network& subnet : client_file(other).subnets) {
            if (!client(other).revoked) branches.push_back({other, subnet});
        }
    }
    return branches;
}

}  // namespace vpn::app
