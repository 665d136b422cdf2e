#include "app/site/server_file.hpp"

#include "app/site/networks.hpp"
#include "app/site/site.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/config/push.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/config/table/table.hpp"
#include "core/server/gateway.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> site_file_lines{{
    {"ca", site_file::ca_certificate},
    {"cert", site_file::server_certificate},
    {"key", site_file::server_key},
    {"crl-verify", site_file::crl},
    {"tls-crypt-v2", site_file::wrap_key},
    {"client-config-dir", site_file::client_files},
    {"ifconfig-pool-persist", site_file::addresses},
}};

}  // namespace

/// Not if the administrator keeps port 53 of the tunnel address for another DNS server.
bool ServerFile::has_room_for_names() const {
    const auto has_word = [&](std::string_view directive, std::string_view word) {
        const Line* line = last(directive);
        return line != nullptr && std::ranges::count(line->directive.args, word) > 0;
    };
    if (!says("server") || says("name-server") || has_word("dns-updown", "disable") || has_word("dev", "null"))
        return false;
    const std::string own = draft_of({"server"}).server.network.value_or(Network{}).address.plus(1).to_string();
    return std::ranges::none_of(lines_, [&](const Line& line) {
        const std::string option = line.directive.name == "push" ? join(line.directive.args, " ") : "";
        return pushes_name_server({option}) && std::ranges::count(split(option, ' '), own) > 0;
    });
}

std::string ServerFile::site_section(const std::set<std::string_view>& left_out) const {
    std::string text = R"(
# From here on, relative paths start from this file's folder, wherever that is. OpenVPN needs --cd for that.
ignore-unknown-option site name-server
site
)";
    for (const auto& [directive, name] : site_file_lines) {
        if (!left_out.contains(directive)) text += fmt::format("{} {}\n", directive, name);
    }
    text += fmt::format("config {}\n", site_file::branches);
    return has_room_for_names() ? text + "\n# Clients find each other as NAME.vpn.internal.\nname-server\n" : text;
}

ServerFile::ServerFile(std::string dir, std::string_view raw, std::string_view name)
    : dir_{std::move(dir)}, text_{decode_text(raw)} {
    FileTokeniser tokeniser{text_, site_path(dir_, name)};
    while (std::optional<Directive> directive = tokeniser.next()) {
        options::strip_optional_prefix(*directive);
        lines_.push_back({std::move(*directive), tokeniser.line()});
    }
}

const ServerFile::Line* ServerFile::last(std::string_view directive) const {
    const auto found = std::find_if(lines_.rbegin(), lines_.rend(),
                                    [&](const Line& line) { return line.directive.name == directive; });
    return found == lines_.rend() ? nullptr : &*found;
}

options::Draft ServerFile::draft_of(std::initializer_list<std::string_view> directives) const {
    options::Draft draft;
    draft.config.process.directory = platform::current_directory();
    for (const Line& line : lines_) {
        if (std::ranges::count(directives, line.directive.name) > 0)
            options::apply_directive(draft, line.directive, false);
    }
    return draft;
}

std::string ServerFile::path_of(const Line& line) const {
    const std::string& given = line.directive.text(0);
    if (const Line* site = last("site"); site != nullptr && site < &line) return site_path(dir_, given);
    const options::Draft draft = draft_of({"cd", "chroot"});
    const bool is_read_later = line.directive.name == "crl-verify" || line.directive.name == "client-config-dir";
    return is_read_later ? draft.within_chroot(given) : draft.absolute(given);
}

bool ServerFile::leads_to(const Line& line, std::string_view name) const {
    if (!line.directive.has(0)) return false;
    const std::string path = path_of(line);
    const std::string own = site_path(dir_, name);
    return path == own || (platform::file_exists(path) && platform::file_exists(own) &&
                           platform::real_path(path) == platform::real_path(own));
}

/// The site has a file of that name, and the line leads to nothing or into the folder that this one was copied from.
bool ServerFile::once_led_to(const Line& line, std::string_view name) const {
    if (!line.directive.has(0) || !platform::file_exists(site_path(dir_, name))) return false;
    const std::string path = path_of(line);
    return path.substr(path.rfind('/') + 1) == name &&
           (!platform::file_exists(path) ||
            platform::file_exists(site_path(platform::folder_of(path), site_file::format)));
}

bool ServerFile::names(std::string_view directive, std::string_view name) const {
    if (directive == "config") {
        return std::ranges::any_of(
            lines_, [&](const Line& line) { return line.directive.name == directive && leads_to(line, name); });
    }
    const Line* line = last(directive);
    return line != nullptr && leads_to(*line, name);
}

void ServerFile::require_room_for(const Network& subnet) const {
    options::Draft draft = draft_of({"server", "server-ipv6", "route", "route-ipv6", "push"});
    std::erase_if(draft.config.server.pushes, [](const std::string& option) { return !option.starts_with("route"); });
    const auto refusal = [&](const std::string& problem, std::string_view fix) {
        return bad_site_flag("--subnet", subnet.to_string(), problem, fix);
    };
    const std::optional<Network>& tunnel = subnet.address.is_v4() ? draft.server.network : draft.server.ipv6_network;
    if (!tunnel && !subnet.address.is_v4())
        throw refusal("needs IPv6 in the tunnel", "add a line like `server-ipv6 fd00:8::/64` to server.conf");
    if (tunnel && overlap(*tunnel, subnet))
        throw refusal(fmt::format("overlaps the tunnel's network, {}", *tunnel), "renumber one of them");
    const auto require_apart = [&](const RoutingConfig& routing, int shortest_prefix) {
        for (const RouteConfig& route : routing.routes) {
            const Network taken{route.destination.address, route.prefix};
            const bool is_literal = route.destination.kind == RouteAddress::Kind::literal;
            if (!is_literal || taken.prefix < shortest_prefix || !overlap(taken, subnet)) continue;
            throw refusal(fmt::format("overlaps {}, which server.conf routes", taken),
                          "renumber one of them, or remove that line");
        }
    };
    require_apart(draft.config.routing, 0);
    // A branch may lie within a wider pushed route, as to all of a company's 10.0.0.0/8.
    require_apart(apply_push({}, draft.config.server.pushes).routing, subnet.prefix);
}

void ServerFile::require_stopped() const {
    options::LinkDraft link = draft_of({"port", "lport", "proto", "local"}).link;
    if (link.locals.empty()) link.locals.emplace_back();
    for (const options::HostLine& local : link.locals) {
        const std::string proto = local.protocol.value_or(link.protocol).transport == Transport::udp ? "udp" : "tcp";
        const std::uint16_t port = local.port.value_or(link.local_port);
        for (const auto& [table, digits] : {std::pair{proto, 8}, std::pair{proto + "6", 32}}) {
            const std::string listener = fmt::format(":{:04X} {}:0000 ", port, std::string(digits, '0'));
            if (platform::try_read_file("/proc/net/" + table).value_or("").find(listener) == std::string::npos)
                continue;
            throw Error{fmt::format("{} port {} is in use, and a server that runs on would ignore groups and codes",
                                    to_upper(proto), port),
                        "stop it first, or add --force if it does not serve this site's clients"};
        }
    }
}

/// site_section() comes last, and would silently override such a line.
void ServerFile::require_plain_includes(int depth) const {
    constexpr int deepest = 16;
    for (const Line& line : lines_) {
        const Directive& directive = line.directive;
        const auto sets_it = [&](const auto& row) { return row.first == directive.name; };
        if (depth > 0 && (directive.name == "name-server" || std::ranges::any_of(site_file_lines, sets_it)))
            throw directive.error("the upgrade edits only server.conf", "move this line there");
        if (directive.name != "config" || !directive.has(0)) continue;
        std::string path = path_of(line);
        if (!platform::file_exists(path)) path = site_path(platform::real_path(dir_), directive.text(0));
        if (depth == deepest || !platform::file_exists(path))
            throw directive.error("the upgrade cannot read this file", "put # before the line until it is done");
        ServerFile{dir_, platform::read_file<crypto::SecretText>(path), path}.require_plain_includes(depth + 1);
    }
}

crypto::SecretText ServerFile::upgraded_text() const {
    if (says("site")) return text_;  // an upgrade was cut short
    require_plain_includes(0);
    std::set<int> dropped;
    std::set<std::string_view> left_out;
    std::set<std::string> old_folders;
    for (const auto& [directive, name] : site_file_lines) {
        const Line* line = last(directive);
        // Only the last two are new, and a line that the administrator took out stays out.
        const bool is_new = name == site_file::client_files || name == site_file::addresses;
        if (line == nullptr && is_new) continue;
        if (line != nullptr && line->directive.args.size() == 1 &&
            (leads_to(*line, name) || once_led_to(*line, name))) {
            dropped.insert(line->number);
            if (!leads_to(*line, name)) old_folders.insert(platform::folder_of(line->directive.text(0)) + "/");
        } else if (line != nullptr && name == site_file::client_files) {
            throw line->directive.error(
                "a site keeps per-client files in its own folder",
                fmt::format("move this folder to {}, and name it so here", site_path(platform::real_path(dir_), name)));
        } else {
            left_out.insert(directive);
        }
    }
    crypto::SecretText text;
    std::string_view rest = text_;
    for (int number = 1; !rest.empty(); ++number) {
        const auto [line, after] = cut(rest, '\n');
        rest = after;
        if (!dropped.contains(number)) text.append(line).push_back('\n');
    }
    for (const Line& line : lines_) {
        const auto is_in = [&](const std::string& folder) {
            return (line.directive.text(0) + "/").starts_with(folder);
        };
        if (!dropped.contains(line.number) && line.directive.has(0) && std::ranges::any_of(old_folders, is_in))
            log::warning("server.conf: `{}` still leads into the site's old folder; correct it", line.directive.name);
    }
    return text.append(site_section(left_out));
}

}  // namespace vpn::app
