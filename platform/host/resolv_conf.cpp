#include "platform/host/resolv_conf.hpp"

#include <net/if.h>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "platform/host/route_plan.hpp"

namespace vpn::platform {
namespace {

constexpr std::string_view block_begin = "# vpn: begin ";
constexpr std::string_view block_end = "# vpn: end\n";
constexpr std::string_view line_off = "# vpn: off ";
constexpr std::string_view padding_begin = "\n# vpn: padding";

struct ResolverBlock {
    std::string owner;
    std::vector<std::string> lines;
};

/// Lines keep their line ends and have lost our marks.
struct ResolverFile {
    std::vector<ResolverBlock> blocks;
    std::vector<std::string> host_lines;
};

std::vector<std::string> resolver_words(std::string line) {
    std::replace(line.begin(), line.end(), '\t', ' ');
    const std::vector<std::string_view> words = split(trim(line), ' ');
    return {words.begin(), words.end()};
}

bool is_overridden_line(const std::string& line) {
    const std::vector<std::string> words = resolver_words(line);
    return !words.empty() && (words[0] == "nameserver" || words[0] == "search" || words[0] == "domain");
}

ResolverFile parse_resolver_file(std::string_view padded) {
    const std::size_t padding = std::min(padded.find(padding_begin), padded.size());
    std::string whole{padded.substr(0, padding)};
    if (padding < padded.size()) whole += cut(padded.substr(padding + 1), '\n').second;
    std::string_view text = whole;

    ResolverFile file;
    for (bool in_block = false; !text.empty();) {
        std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
        text.remove_prefix(line.size());
        if (line.starts_with(block_begin)) {
            file.blocks.push_back({std::string{trim(line.substr(block_begin.size()))}});
            in_block = true;
        } else if (in_block && line == block_end) {
            in_block = false;
        } else {
            if (line.starts_with(line_off)) line.remove_prefix(line_off.size());
            (in_block ? file.blocks.back().lines : file.host_lines).emplace_back(line);
        }
    }
    return file;
}

std::string format_resolver_file(const ResolverFile& file) {
    std::string text;
    const auto put = [&](const std::vector<std::string>& lines, bool in_force) {
        for (const std::string& line : lines) {
            if (!in_force && is_overridden_line(line)) text += line_off;
            text += line;
        }
    };
    for (const ResolverBlock& block : file.blocks) {
        text += fmt::format("{}{}\n", block_begin, block.owner);
        put(block.lines, &block == &file.blocks.front());
        text += block_end;
    }
    put(file.host_lines, file.blocks.empty());
    return text;
}

}  // namespace

std::string resolver_lines(const DnsSettings& settings) {
    std::string text;
    for (const Endpoint& server : settings.servers) text += fmt::format("nameserver {}\n", server.address);
    if (!settings.search_domains.empty()) text += fmt::format("search {}\n", join(settings.search_domains, " "));
    return text;
}

std::vector<Endpoint> name_servers_in(std::string_view text) {
    std::vector<Endpoint> servers;
    for (const std::string_view line : split(text, '\n')) {
        const std::vector<std::string> words = resolver_words(std::string{line});
        if (words.size() < 2 || words[0] != "nameserver") continue;
        const auto [host, zone] = cut(words[1], '%');
        const std::optional<IpAddress> address = IpAddress::parse(host);
        const unsigned scope =
            zone.empty() ? 0 : parse_number<unsigned>(zone).value_or(::if_nametoindex(std::string{zone}.c_str()));
        if (address && std::ranges::count(servers, *address, &Endpoint::address) == 0)
            servers.push_back({*address, 53, scope});
    }
    return servers;
}

bool is_local_stub(const Endpoint& server) {
    return is_loopback(server.address);
}

bool names_remote_server(std::string_view text) {
    return !std::ranges::all_of(name_servers_in(text), is_local_stub);
}

std::string pad_resolver_file(std::string text, std::size_t size) {
    if (text.size() >= size) return text;
    text += padding_begin;
    text.resize(std::max(text.size(), size - 1), ' ');
    return text + '\n';
}

std::string add_resolver_block(std::string_view text, const std::string& owner, const DnsSettings& settings) {
    ResolverFile file = parse_resolver_file(text);
    std::erase_if(file.blocks, [&](const ResolverBlock& block) { return block.owner == owner; });

    DnsSettings merged = settings;
    std::string host_text;
    for (const std::string& line : file.host_lines) {
        host_text += line;
        const std::vector<std::string> words = resolver_words(line);
        if (!is_overridden_line(line) || words[0] == "nameserver") continue;
        std::copy_if(
            words.begin() + 1, words.end(), std::back_inserter(merged.search_domains),
            [&](const std::string& domain) { return std::ranges::count(settings.search_domains, domain) == 0; });
    }
    std::vector<Endpoint> behind = name_servers_in(host_text);
    std::erase_if(behind, [&](const Endpoint& server) {
        return server.scope != 0 || std::ranges::count(settings.servers, server.address, &Endpoint::address) > 0;
    });
    if (!settings.routed_domains.empty() && !behind.empty()) {
        merged.servers.resize(std::min(merged.servers.size(), most_servers_asked - 1));
        merged.servers.insert(merged.servers.end(), behind.begin(), behind.end());
    }
    file.blocks.insert(file.blocks.begin(), {owner, {resolver_lines(merged)}});
    return format_resolver_file(file);
}

std::string remove_resolver_blocks(std::string_view text, const std::function<bool(const std::string&)>& unwanted) {
    ResolverFile file = parse_resolver_file(text);
    std::erase_if(file.blocks, [&](const ResolverBlock& block) { return unwanted(block.owner); });
    return format_resolver_file(file);
}

}  // namespace vpn::platform
