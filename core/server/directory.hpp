#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "core/base/bytes.hpp"
#include "core/config/config.hpp"
#include "core/server/events.hpp"

namespace vpn {

inline constexpr std::string_view own_host_label = "server";

/// "alice-example-com" for "Alice@example.com". Empty if the name has no ASCII letter or digit.
std::string dns_label(std::string_view name);
/// The smallest reverse domain that holds the network, such as "0.8.10.in-addr.arpa".
std::string reverse_domain(const Network& network);

/// What `name-server` knows: the connected clients by name and by address. It is given each DNS query:
///   malformed -> an error;  in the domain, or the reverse of a tunnel address -> the answer;  else -> whom to ask
/// Where names come to one label, it goes to a name that is spelt just so, and among equals to the newest client,
/// since an older one may be the same device before a crash. Denials carry no SOA record, so that nobody keeps them
/// and a client resolves as soon as it has joined.
class Directory {
public:
    /// The DNS servers that the asker is pushed besides ours. If there are none, the host's are meant.
    using Upstream = std::vector<Endpoint>;
    using Outcome = std::variant<Buffer, Upstream>;

    explicit Directory(const Config& config);

    /// Again when its pushes change.
    void add(const server::Client& client, Upstream upstream);
    void remove(const ClientInfo& client);
    [[nodiscard]] Outcome consult(Bytes message, const IpAddress& asker) const;

private:
    using Labels = std::vector<std::string>;  ///< in lower case, the top-level one first
    using Rank = std::tuple<std::string, bool, ClientId>;
    struct Holder {
        server::Client client;
        Upstream upstream;
    };
    struct Record {
        std::uint16_t type;
        Buffer data;
    };
    /// What we have under a name of ours.
    struct Found {
        bool exists = false;
        std::vector<Record> records;
    };

    static Rank rank_of(const ClientInfo& client);
    /// Null if nobody has the label.
    [[nodiscard]] const ClientInfo* bearer_of(const std::string& label) const;
    [[nodiscard]] std::optional<Found> find_name(const Labels& name) const;
    [[nodiscard]] std::optional<Found> find_reverse(const Labels& name) const;

    Labels domain_;
    std::vector<Network> networks_;
    std::map<Rank, server::Client> by_label_;  ///< the last of each label has it
    std::map<IpAddress, Holder> by_address_;
};

}  // namespace vpn
