#include "app/names/direct_lookup.hpp"

#include <arpa/nameser.h>
#include <resolv.h>

namespace vpn::app {
namespace {

constexpr std::size_t most_looked_up_addresses = 32;

ns_type address_record_type(Family family) {
    return family == Family::v4 ? ns_t_a : ns_t_aaaa;
}

/// Whose records they are is not checked: the server has followed any aliases, and could as well lie about those.
std::vector<IpAddress> addresses_in_answer(Bytes answer, Family family) {
    ns_msg message{};
    if (::ns_initparse(answer.data(), static_cast<int>(answer.size()), &message) != 0) return {};
    if (ns_msg_getflag(message, ns_f_rcode) != ns_r_noerror) return {};
    std::vector<IpAddress> addresses;
    ns_rr record{};
    for (int index = 0; ::ns_parserr(&message, ns_s_an, index, &record) == 0; ++index) {
        const Bytes data{record.rdata, record.rdlength};
        if (record.type == address_record_type(family) && record.rr_class == ns_c_in &&
            data.size() == (family == Family::v4 ? NS_INADDRSZ : NS_IN6ADDRSZ)) {
            addresses.push_back(IpAddress::from_bytes(data));
        }
    }
    return addresses;
}

}  // namespace

std::optional<Buffer> make_address_query(const std::string& name, Family family) {
    Buffer query(NS_PACKETSZ);
    const int size = ::res_mkquery(ns_o_query, name.c_str(), ns_c_in, address_record_type(family), nullptr, 0, nullptr,
                                   query.data(), NS_PACKETSZ);
    if (size < 0 || name.empty() || name.find('\0') != std::string::npos) return std::nullopt;
    query.resize(static_cast<std::size_t>(size));
    return query;
}

DirectLookup::DirectLookup(asio::io_context& io, const std::string& name, std::vector<Endpoint> servers,
                           std::function<platform::Fd(Family)> open_socket,
                           std::function<void(std::vector<IpAddress>)> done, NamePatience patience)
    : done_{std::move(done)} {
    for (const Family family : {Family::v4, Family::v6}) {
        const std::optional<Buffer> query = make_address_query(name, family);
        // With nobody to ask, the failure comes from the loop like any other.
        if (!query) servers.clear();
        std::optional<NameExchange>& exchange = family == Family::v4 ? v4_ : v6_;
        exchange.emplace(io, query.value_or(Buffer(dns_header_size)), servers, open_socket, patience,
                         [this, family](Bytes answer) { handle_answer(family, answer); });
    }
}

void DirectLookup::handle_answer(Family family, Bytes answer) {
    const std::vector<IpAddress> addresses = addresses_in_answer(answer, family);
    found_.insert(family == Family::v4 ? found_.begin() : found_.end(), addresses.begin(), addresses.end());
    found_.resize(std::min(found_.size(), most_looked_up_addresses));
    if (std::exchange(has_one_answer_, true)) std::exchange(done_, {})(std::move(found_));
}

}  // namespace vpn::app
