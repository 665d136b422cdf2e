#include "core/server/directory.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn {
namespace {

constexpr ClientId own_host_id = std::numeric_limits<ClientId>::max();
constexpr std::size_t longest_dns_label = 63;
constexpr std::size_t longest_dns_name = 255;
constexpr std::uint32_t dns_record_seconds = 10;
constexpr std::uint16_t dns_internet_class = 1;
enum DnsType : std::uint8_t { dns_a = 1, dns_ptr = 12, dns_aaaa = 28, dns_opt = 41, dns_any = 255 };
enum DnsCode : std::uint8_t { dns_no_error = 0, dns_malformed = 1, dns_no_such_name = 3, dns_not_implemented = 4 };

struct DnsQuery {
    std::uint16_t id = 0;
    std::uint16_t flags = 0;
    DnsCode fault = dns_no_error;
    Bytes question;  ///< as it came, since some resolvers check the case of its letters
    std::vector<std::string> name;
    std::uint16_t type = 0;
    bool is_internet = false;
    bool has_edns = false;
};

DnsQuery parse_dns_query(Bytes message) {
    constexpr std::uint16_t opcode = 0x7800;
    Reader in{message};
    DnsQuery query{.id = in.u16(), .flags = in.u16(), .fault = dns_malformed};
    const std::uint16_t questions = in.u16();
    in.take(6);
    const Bytes body = message.last(in.remaining());
    while (const std::size_t size = in.u8()) {
        // That includes a pointer, which has nothing before it to point at.
        if (size > longest_dns_label || body.size() - in.remaining() + size >= longest_dns_name) return query;
        query.name.insert(query.name.begin(), to_lower(text_of(in.take(size))));
    }
    query.type = in.u16();
    query.is_internet = in.u16() == dns_internet_class;
    if (!in.ok() || questions != 1) return query;
    query.fault = (query.flags & opcode) == 0 ? dns_no_error : dns_not_implemented;
    query.question = body.first(body.size() - in.remaining());
    query.has_edns = in.u8() == 0 && in.u16() == dns_opt;
    return query;
}

Buffer dns_reply(const DnsQuery& query, DnsCode code, std::uint16_t count = 0, Bytes records = {}) {
    constexpr std::uint16_t response_with_authority_and_recursion = 0x8480, opcode_and_recursion_desired = 0x7900;
    constexpr std::uint16_t datagram_size = 1232;
    Buffer reply;
    Writer out{reply};
    out.u16(query.id).u16(response_with_authority_and_recursion | (query.flags & opcode_and_recursion_desired) | code);
    out.u16(query.question.empty() ? 0 : 1).u16(count).u16(0).u16(query.has_edns ? 1 : 0);
    out.bytes(query.question).bytes(records);
    // Without it, systemd-resolved stops using EDNS for the names that we pass on too.
    if (query.has_edns) out.u8(0).u16(dns_opt).u16(datagram_size).u32(0).u16(0);
    return reply;
}

/// The network that a name under in-addr.arpa or ip6.arpa spells, as far as it does, and whether that is all of it.
std::optional<std::pair<Network, bool>> reversed_network(const std::vector<std::string>& name) {
    if (name.size() < 2 || name[0] != "arpa" || (name[1] != "in-addr" && name[1] != "ip6")) return std::nullopt;
    const bool is_v4 = name[1] == "in-addr";
    Network network{{is_v4 ? Family::v4 : Family::v6}};
    std::size_t at = 2;
    for (; at < name.size() && network.prefix < network.address.bits(); ++at) {
        const auto part = parse_number<std::uint8_t>(name[at], is_v4 ? 10 : 16);
        if (!part || (!is_v4 && name[at].size() != 1)) break;
        network.prefix += is_v4 ? 8 : 4;
        network.address.octets.at((network.prefix - 1) / 8) |= *part << network.prefix % 8;
    }
    return std::pair{network, at == name.size()};
}

}  // namespace

std::string dns_label(std::string_view name) {
    std::string label;
    for (const char letter : to_lower(name)) {
        if (is_made_of({&letter, 1}, "-")) {
            label += letter;
        } else if (!label.ends_with('-')) {
            label += '-';
        }
    }
    label = label.erase(0, label.find_first_not_of('-')).substr(0, longest_dns_label);
    return label.erase(label.find_last_not_of('-') + 1);
}

std::string reverse_domain(const Network& network) {
    const bool is_v4 = network.address.is_v4();
    const int step = is_v4 ? 8 : 4;
    std::string domain = is_v4 ? "in-addr.arpa" : "ip6.arpa";
    for (int bits = step; bits <= network.prefix; bits += step) {
        const int part = network.address.octets.at((bits - 1) / 8) >> bits % 8;
        domain.insert(0, is_v4 ? fmt::format("{}.", part) : fmt::format("{:x}.", part & 0xf));
    }
    return domain;
}

Directory::Directory(const Config& config) : networks_{config.server.named_networks} {
    for (const std::string_view label : split(config.server.name_domain, '.')) domain_.emplace(domain_.begin(), label);
    add(std::make_shared<const ClientInfo>(ClientInfo{.id = own_host_id,
                                                      .name = std::string{own_host_label},
                                                      .ipv4 = config.device.ipv4,
                                                      .ipv6 = config.device.ipv6}),
        {});
}

Directory::Rank Directory::rank_of(const ClientInfo& client) {
    std::string label = dns_label(client.shown_name());
    // By way of the search domain, these would draw in what other clients mean for themselves or their web proxy.
    if (label == "localhost" || label == "wpad") label.clear();
    if (label == own_host_label && client.id != own_host_id) label.clear();
    return {label, label == client.shown_name(), client.id};
}

void Directory::add(const server::Client& client, Upstream upstream) {
    if (domain_.empty()) return;
    by_label_.emplace(rank_of(*client), client);
    // A DNS server among the clients is not sent its own queries.
    std::erase_if(upstream, [&](const Endpoint& to) { return client->is_own_address(Network::host(to.address)); });
    for (const auto& address : {client->ipv4, client->ipv6}) {
        if (!address) continue;
        Holder& holder = by_address_[address->local.address];
        if (!holder.client || holder.client->id <= client->id) holder = {client, upstream};
    }
}

void Directory::remove(const ClientInfo& client) {
    by_label_.erase(rank_of(client));
    for (const auto& address : {client.ipv4, client.ipv6}) {
        const auto holder = address ? by_address_.find(address->local.address) : by_address_.end();
        if (holder != by_address_.end() && holder->second.client->id == client.id) by_address_.erase(holder);
    }
}

const ClientInfo* Directory::bearer_of(const std::string& label) const {
    auto best = by_label_.upper_bound({label, true, own_host_id});
    if (label.empty() || best == by_label_.begin() || std::get<0>((--best)->first) != label) return nullptr;
    return best->second.get();
}

std::optional<Directory::Found> Directory::find_name(const Labels& name) const {
    if (std::ranges::mismatch(domain_, name).in1 != domain_.end()) return std::nullopt;
    if (name.size() != domain_.size() + 1) return Found{name.size() == domain_.size()};
    const ClientInfo* bearer = bearer_of(name.back());
    if (bearer == nullptr) return Found{};
    Found found{true};
    for (const auto& own : {bearer->ipv4, bearer->ipv6}) {
        if (!own) continue;
        const IpAddress& address = own->local.address;
        found.records.push_back({address.is_v4() ? dns_a : dns_aaaa, to_buffer(address.bytes())});
    }
    return found;
}

std::optional<Directory::Found> Directory::find_reverse(const Labels& name) const {
    const auto spelt = reversed_network(name);
    if (!spelt) return std::nullopt;
    const Network& network = spelt->first;
    const bool is_address = network.prefix == network.address.bits();
    const auto holder = is_address && spelt->second ? by_address_.find(network.address) : by_address_.end();
    if (holder == by_address_.end()) {
        const auto holds_it = [&](const Network& own) { return own.covers(network); };
        if (std::ranges::none_of(networks_, holds_it)) return std::nullopt;
        return Found{!is_address && spelt->second};
    }
    const std::string label = std::get<0>(rank_of(*holder->second.client));
    const ClientInfo* bearer = bearer_of(label);
    // Or other hosts' logs would put this client down as the one that has the name.
    if (bearer == nullptr || bearer->shown_name() != holder->second.client->shown_name()) return Found{};
    Buffer target;
    const auto write = [&](const std::string& part) {
        Writer{target}.u8(static_cast<std::uint8_t>(part.size())).text(part);
    };
    write(label);
    std::for_each(domain_.rbegin(), domain_.rend(), write);
    write("");
    return Found{true, {{dns_ptr, std::move(target)}}};
}

Directory::Outcome Directory::consult(Bytes message, const IpAddress& asker) const {
    const DnsQuery query = parse_dns_query(message);
    if (query.fault != dns_no_error) return dns_reply(query, query.fault);
    std::optional<Found> found = find_name(query.name);
    if (!found) found = find_reverse(query.name);
    if (!found) {
        const auto holder = by_address_.find(asker);
        return holder != by_address_.end() ? holder->second.upstream : Upstream{};
    }
    constexpr std::uint16_t name_of_question = 0xc00c;
    Buffer records;
    std::uint16_t count = 0;
    for (const auto& [type, data] : found->records) {
        if (!query.is_internet || (query.type != type && query.type != dns_any)) continue;
        Writer out{records};
        out.u16(name_of_question).u16(type).u16(dns_internet_class).u32(dns_record_seconds);
        out.u16(static_cast<std::uint16_t>(data.size())).bytes(data);
        ++count;
    }
    return dns_reply(query, found->exists ? dns_no_error : dns_no_such_name, count, records);
}

}  // namespace vpn
