#include "core/config/syntax/directive.hpp"

#include <numeric>

#include "core/base/format.hpp"

namespace vpn {
namespace {

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn one word into the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> before_last(b.size() + 1);
    std::vector<std::size_t> last(b.size() + 1);
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (std::size_t i = 1; i <= a.size(); ++i) {
        before_last.swap(last);
        last.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
            const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            if (swapped) row[j] = std::min(row[j], before_last[j - 2] + 1);
        }
    }
    return row.back();
}

}  // namespace

std::string Directive::where() const {
    return origin.empty() ? "--" + name : origin + ": " + name;
}

ConfigError Directive::error(std::string_view problem, std::string_view fix) const {
    return {where(), problem, fix};
}

ConfigError Directive::bad_value(std::size_t index, std::string_view problem, std::string_view fix) const {
    return error(fmt::format("{} {}", in_quotes(text(index)), problem), fix);
}

void Directive::require_room(std::size_t size, std::size_t most, std::string_view things, std::string_view fix) const {
    if (size >= most) throw error(fmt::format("there are more than {} {}", most, things), fix);
}

const std::string& Directive::text(std::size_t index) const {
    if (!has(index)) throw error("an argument is missing", "see vpn --help " + name);
    return args[index];
}

std::uint64_t Directive::unsigned_number(std::size_t index, std::uint64_t least, std::uint64_t most) const {
    const auto value = parse_number<std::uint64_t>(text(index));
    if (value && *value >= least && *value <= most) return *value;
    throw bad_value(index, value ? "is out of range" : "is not a whole number",
                    fmt::format("give one from {} to {}", least, most));
}

std::uint16_t Directive::port(std::size_t index, std::uint16_t least) const {
    // OpenVPN also takes names from /etc/services; these are the ones that people use.
    if (text(index) == "openvpn") return 1194;
    if (text(index) == "https") return 443;
    const auto value = parse_number<std::uint16_t>(text(index));
    if (value && *value >= least) return *value;
    throw bad_value(index, "is not a port", fmt::format("give a number from {} to 65535", least));
}

IpAddress Directive::address(std::size_t index, std::optional<Family> family) const {
    const auto value = IpAddress::parse(text(index));
    if (value && (!family || value->family == family)) return *value;
    if (family == Family::v6) throw bad_value(index, "is not an IPv6 address", "write it like fd00:8::1");
    throw bad_value(index, family ? "is not an IPv4 address" : "is not an IP address", "write it like 10.8.0.1");
}

int Directive::netmask(std::size_t index) const {
    const auto mask = IpAddress::parse(text(index));
    const auto prefix = mask && mask->is_v4() ? mask->prefix_length() : std::nullopt;
    if (!prefix) throw bad_value(index, "is not a netmask", "write it like 255.255.255.0");
    return *prefix;
}

Network Directive::ipv6_network(std::size_t index, int default_prefix) const {
    auto network = Network::parse(text(index));
    if (!network || network->address.is_v4()) {
        throw bad_value(index, "is not an IPv6 network", "write it like fd00:8::/64");
    }
    if (text(index).find('/') == std::string::npos) network->prefix = default_prefix;
    return *network;
}

std::string Directive::host(std::size_t index) const {
    std::string_view value = text(index);
    if (value.starts_with('[') && value.ends_with(']')) value = value.substr(1, value.size() - 2);
    const auto [bare, scope] = cut(value, '%');
    if (is_domain_name(value) || (IpAddress::parse(bare) && is_made_of(scope, "._-"))) return std::string{value};
    const bool has_port = parse_number<std::uint16_t>(value.substr(value.rfind(':') + 1)).has_value();
    throw bad_value(index, "is not a host name or address",
                    has_port ? "put a space before the port, not a colon" : "write it like vpn.example.com");
}

std::size_t Directive::one_of(std::size_t index, const std::vector<std::string>& words) const {
    for (std::size_t at = 0; at < words.size(); ++at) {
        if (equal_ignoring_case(text(index), words[at])) return at;
    }
    throw bad_value(index, "is not understood here", (words.size() > 1 ? "use one of " : "use ") + join(words, ", "));
}

bool Directive::keyword(std::size_t index, const std::string& word) const {
    return has(index) && one_of(index, {word}) == 0;
}

bool has_control_character(std::string_view text) {
    return std::ranges::any_of(bytes_of(text), [](std::uint8_t b) { return (b < ' ' && b != '\t') || b == 0x7f; });
}

std::string in_quotes(std::string_view text) {
    constexpr std::size_t longest = 100;
    return fmt::format("'{}{}'", printable(text.substr(0, longest)), text.size() > longest ? "..." : "");
}

std::optional<std::string> nearest_word(std::string_view word, std::span<const std::string> candidates) {
    constexpr std::size_t most_edits = 4;
    const std::string lower = to_lower(word);
    std::size_t limit = std::clamp<std::size_t>(word.size() / 3, 1, most_edits) + 1;
    std::optional<std::string> nearest;
    for (const std::string& candidate : candidates) {
        if (word.size() >= candidate.size() + limit || candidate.size() >= word.size() + limit) continue;
        if (const std::size_t distance = edit_distance(lower, to_lower(candidate)); distance < limit) {
            limit = distance;
            nearest = candidate;
        }
    }
    return nearest;
}

}  // namespace vpn
