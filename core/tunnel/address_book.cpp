#include "core/tunnel/address_book.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "crypto/random.hpp"

namespace vpn {
namespace {

/// A lookup cannot be cancelled, and one begun on a dead network may hang for long; so the next need not wait for it.
constexpr int max_concurrent_lookups = 3;
constexpr std::size_t max_names_looked_up_ahead = 64;

}  // namespace

std::optional<IpAddress> literal_address(std::string_view host) {
    return IpAddress::parse(cut(host, '%').first);
}

std::vector<AddressBook::Query> AddressBook::queries_ahead(const Config& config) {
    std::vector<Query> queries;
    if (const auto& share = config.server.port_share; share && !literal_address(share->host))
        queries.push_back({share->host});
    for (const ConnectionConfig& connection : config.connections) {
        const std::string& name = first_hop_name(connection);
        if (literal_address(name) || std::ranges::count(queries, name, &Query::name) > 0) continue;
        queries.push_back({name, config.dial.random_hostname && !connection.proxy, false});
        if (queries.size() == max_names_looked_up_ahead) break;
    }
    return queries;
}

std::vector<IpAddress> AddressBook::addresses(const std::string& host) const {
    if (const auto address = literal_address(host)) return {*address};
    const auto found = desk_.memory.addresses.find(host);
    return found == desk_.memory.addresses.end() ? std::vector<IpAddress>{} : found->second;
}

std::vector<KnownServer> AddressBook::everything() const {
    std::vector<KnownServer> servers;
    for (const auto& [name, addresses] : desk_.memory.addresses) {
        for (const IpAddress& address : addresses) servers.push_back({name, address});
    }
    return servers;
}

Endpoint AddressBook::endpoint(const IpAddress& address, std::uint16_t port, std::string_view host) const {
    const std::string scope{cut(host, '%').second};
    if (scope.empty()) return {address, port};
    return {address, port, parse_number<std::uint32_t>(scope).value_or(desk_.machine.interface_index(scope))};
}

Endpoint AddressBook::local_endpoint(const std::string& host, std::uint16_t port, std::optional<Family> family) const {
    for (const IpAddress& address : addresses(host)) {
        if (address.family == family.value_or(address.family)) return endpoint(address, port, host);
    }
    throw Error{fmt::format("cannot use the local address '{}': it has none that suits --proto", host),
                "check --local"};
}

void AddressBook::look_up(Query query) {
    if (literal_address(query.name)) return;
    std::erase_if(waiting_, [&](const Query& other) { return other.name == query.name; });
    query.urgent ? waiting_.push_front(std::move(query)) : waiting_.push_back(std::move(query));
    start_queries();
}

void AddressBook::look_ahead(const Config& config, std::string_view except) {
    for (Query& query : queries_ahead(config)) {
        if (query.name != except) look_up(std::move(query));
    }
}

void AddressBook::start_queries() {
    for (; !waiting_.empty() && running_ < (waiting_.front().urgent ? max_concurrent_lookups : 1); ++running_) {
        ask(waiting_.front(), false);
        waiting_.pop_front();
    }
}

void AddressBook::ask(const Query& query, bool around) {
    const std::string label = query.random_label ? crypto::to_hex(crypto::random_bytes<6>()) + "." : "";
    const auto note = [this, query, around](const input::Resolved& found) {
        if (!around) --running_;
        if (!found.addresses.empty()) desk_.memory.addresses[query.name] = found.addresses;
        start_queries();
        if (query.done) query.done(found.problem);
    };
    desk_.resolve(label + query.name, note, around);
}

}  // namespace vpn
