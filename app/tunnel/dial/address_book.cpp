#include "app/tunnel/dial/address_book.hpp"

#include <net/if.h>
#include <netdb.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <cstring>
#include <mutex>
#include <thread>

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "crypto/random.hpp"
#include "platform/clock.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

/// A lookup cannot be cancelled, and one begun on a dead network may hang for long; so the next need not wait for it.
constexpr int max_concurrent_lookups = 3;
constexpr std::size_t max_addresses_per_name = 32;
constexpr std::size_t max_names_looked_up_ahead = 64;

std::optional<IpAddress> literal_address(std::string_view host) {
    return IpAddress::parse(cut(host, '%').first);
}

/// One for each name that a connection of `config` starts at.
std::vector<AddressBook::Query> queries_ahead(const Config& config) {
    std::vector<AddressBook::Query> queries;
    for (const ConnectionConfig& connection : config.connections) {
        const std::string& name = first_hop_name(connection);
        if (literal_address(name) || std::ranges::count(queries, name, &AddressBook::Query::name) > 0) continue;
        queries.push_back({name, wants_random_label(config, connection), false, {}});
        if (queries.size() == max_names_looked_up_ahead) break;
    }
    return queries;
}

}  // namespace

Resolution resolve_name(const std::string& name, std::optional<Family> family) {
    const addrinfo hints{.ai_family = family ? platform::address_family(*family) : AF_UNSPEC,
                         .ai_socktype = SOCK_DGRAM};
    addrinfo* first = nullptr;
    if (const int error = ::getaddrinfo(name.c_str(), nullptr, &hints, &first); error != 0) {
        return {{}, to_lower(::gai_strerror(error))};
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, ::freeaddrinfo};
    std::vector<IpAddress> addresses;
    for (const addrinfo* each = first; each && addresses.size() < max_addresses_per_name; each = each->ai_next) {
        platform::SocketAddress found;
        std::memcpy(found.get(), each->ai_addr, std::min(each->ai_addrlen, found.size()));
        const IpAddress address = found.endpoint().address;
        if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
    }
    return {std::move(addresses), {}};
}

std::vector<platform::KnownServer> resolve_servers(const Config& config) {
    const Instant deadline = platform::now() + look_ahead_patience;  // DNS may be dead, and then each name takes long
    std::vector<platform::KnownServer> servers;
    for (const AddressBook::Query& query : queries_ahead(config)) {
        for (const IpAddress& address : resolve_name(query.name).addresses) servers.push_back({query.name, address});
        if (platform::now() >= deadline) break;
    }
    return servers;
}

Endpoint resolve_local(const std::string& host, std::optional<Family> family) {
    const Resolution found = resolve_name(host, family);
    if (found.addresses.empty()) {
        throw Error{fmt::format("cannot use the local address '{}': {}", host, found.problem), "check --local"};
    }
    return {found.addresses.front(), 0, scope_of(host)};
}

std::uint32_t scope_of(std::string_view host) {
    const std::string interface { cut(host, '%').second };
    if (interface.empty()) return 0;
    return parse_number<std::uint32_t>(interface).value_or(::if_nametoindex(interface.c_str()));
}

/// Lookup threads are detached, so that a dead DNS server cannot hold up an exit. They report here if anybody is left.
struct AddressBook::Mailbox {
    std::mutex mutex;
    asio::io_context* io = nullptr;
};

AddressBook::AddressBook(asio::io_context& io) : mailbox_{std::make_shared<Mailbox>()} {
    mailbox_->io = &io;
}

AddressBook::~AddressBook() {
    const std::lock_guard lock{mailbox_->mutex};
    mailbox_->io = nullptr;
}

bool AddressBook::is_literal(std::string_view host) {
    return literal_address(host).has_value();
}

std::vector<IpAddress> AddressBook::addresses(const std::string& host) const {
    if (const auto address = literal_address(host)) return {*address};
    const auto found = known_.find(host);
    return found == known_.end() ? std::vector<IpAddress>{} : found->second;
}

std::vector<platform::KnownServer> AddressBook::everything() const {
    std::vector<platform::KnownServer> servers;
    for (const auto& [name, addresses] : known_) {
        for (const IpAddress& address : addresses) servers.push_back({name, address});
    }
    return servers;
}

void AddressBook::remember(const std::vector<platform::KnownServer>& servers) {
    for (const auto& [name, address] : servers) {
        if (std::ranges::count(known_[name], address) == 0) known_[name].push_back(address);
    }
}

void AddressBook::look_up(Query query) {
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
    while (!waiting_.empty() && running_ < (waiting_.front().urgent ? max_concurrent_lookups : 1)) {
        start(std::move(waiting_.front()));
        waiting_.pop_front();
    }
}

void AddressBook::start(Query query) {
    const std::string label = query.random_label ? crypto::to_hex(crypto::random_bytes<6>()) + "." : "";
    const auto report = [this, query, mailbox = mailbox_](const Resolution& resolution) {
        const std::lock_guard lock{mailbox->mutex};
        if (mailbox->io) asio::post(*mailbox->io, [this, query, resolution] { finish(query, resolution); });
    };
    ++running_;
    try {
        std::thread{[report, name = label + query.name] { report(resolve_name(name)); }}.detach();
    } catch (const std::system_error&) {
        report({{}, "no thread can be started to look it up"});
    }
}

void AddressBook::finish(const Query& query, const Resolution& resolution) {
    --running_;
    if (!resolution.addresses.empty()) known_[query.name] = resolution.addresses;
    start_queries();
    if (query.done) query.done(resolution.problem);
}

}  // namespace vpn::app
