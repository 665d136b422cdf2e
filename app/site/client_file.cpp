#include "app/site/client_file.hpp"

#include "core/base/text.hpp"
#include "core/config/client_settings.hpp"
#include "core/config/push.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/config/table/arguments.hpp"

namespace vpn::app {
namespace {

constexpr std::string_view kept_line_mark = "# set by 'vpn client'";

/// False for a line that `vpn client` would not have written.
bool take_kept_line(ClientFile& file, const Directive& line) {
    if (!line.has(0)) return false;
    if (line.name == "config" && line.text(0).starts_with(group_prefix) && file.group.empty()) {
        const std::string group = line.text(0).substr(group_prefix.size());
        if (!is_site_name(group)) return false;
        file.group = group;
    } else if (line.name == "iroute") {
        file.subnets.push_back(options::ipv4_network(line, 0));
    } else if (line.name == "iroute-ipv6") {
        file.subnets.push_back(line.ipv6_network(0, 128));
    } else if (line.name == "totp") {
        file.totp = std::string_view{join(line.args, "")};
    } else {
        return false;
    }
    return true;
}

}  // namespace

bool is_site_name(std::string_view name) {
    constexpr std::size_t max_size = 64;
    return !name.empty() && name.size() <= max_size && is_made_of(name.substr(0, 1), "") && is_made_of(name, "._-@") &&
           name != "DEFAULT";
}

ClientFile ClientFile::parse(std::string_view raw, const std::string& path) {
    ClientFile file;
    const crypto::SecretText text = decode_text(raw);
    std::string_view rest = text;
    for (int lines_before = 0; !rest.empty(); ++lines_before) {
        const auto [line, after] = cut(rest, '\n');
        rest = after;
        const bool is_marked = trim(line).ends_with(kept_line_mark);
        const auto directive = is_marked ? FileTokeniser{line, path, lines_before}.next() : std::nullopt;
        if (!directive || !take_kept_line(file, *directive)) file.other_lines.append(line).push_back('\n');
    }
    return file;
}

crypto::SecretText ClientFile::text() const {
    crypto::SecretText text;
    const auto keep = [&](std::string_view directive, std::string_view rest) {
        text.append(directive).append(rest).append("  ").append(kept_line_mark).push_back('\n');
    };
    if (!group.empty()) keep("config ", std::string{group_prefix} + group);
    for (const Network& subnet : subnets) keep("i", route_option(subnet));
    if (!totp.empty()) keep("totp ", totp);
    return text.append(other_lines);
}

}  // namespace vpn::app
