#include "platform/net/nftables.hpp"

#include <netinet/in.h>
// The C library's definitions must come first.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include "platform/net/netlink.hpp"

namespace vpn::platform::nft {
namespace {

struct HookPlace {
    const char* name;
    const char* type;
    std::uint32_t number;
    int priority;
};

/// In the order of Chain::Hook. The priorities are nft's "raw", "filter" and "srcnat". At "raw" a packet still has its
/// socket's mark, whatever the host's firewall makes of it later.
constexpr std::array<HookPlace, 5> hook_places{{{"prerouting", "filter", NF_INET_PRE_ROUTING, -300},
                                                {"forward", "filter", NF_INET_FORWARD, 0},
                                                {"output", "filter", NF_INET_LOCAL_OUT, -300},
                                                {"leaving", "filter", NF_INET_POST_ROUTING, 0},
                                                {"postrouting", "nat", NF_INET_POST_ROUTING, 100}}};

template <typename Value>
Test meta_test(nft_meta_keys key, Value value) {
    return {Test::Source::meta, key, to_buffer(bytes_of_value(value))};
}

Match masked_meta_match(nft_meta_keys key, std::uint32_t value, std::uint32_t mask) {
    Test test = meta_test(key, value);
    test.mask = to_buffer(bytes_of_value(mask));
    return {test};
}

Match address_match(const Network& network, std::uint32_t ipv4_offset, std::uint32_t ipv6_offset) {
    const bool v4 = network.address.is_v4();
    return {family(network.address.family).front(),
            {Test::Source::network_header, v4 ? ipv4_offset : ipv6_offset, to_buffer(network.base().address.bytes()),
             to_buffer(IpAddress::netmask(network.address.family, network.prefix).bytes())}};
}

NetlinkRequest request_for(nf_tables_msg_types type, int flags, std::uint8_t family = NFPROTO_INET) {
    return {NFNL_SUBSYS_NFTABLES << 8 | type, flags, nfgenmsg{family, NFNETLINK_V0, 0}};
}

NetlinkRequest table_request(nf_tables_msg_types type, const std::string& name) {
    return request_for(type, type == NFT_MSG_NEWTABLE ? NLM_F_CREATE : 0).text(NFTA_TABLE_NAME, name);
}

NetlinkRequest chain_request(const std::string& table, const HookPlace& place, bool drop_by_default) {
    NetlinkRequest request = request_for(NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    request.text(NFTA_CHAIN_TABLE, table).text(NFTA_CHAIN_NAME, place.name).text(NFTA_CHAIN_TYPE, place.type);
    request.nest(NFTA_CHAIN_HOOK).be32(NFTA_HOOK_HOOKNUM, place.number);
    request.be32(NFTA_HOOK_PRIORITY, static_cast<std::uint32_t>(place.priority)).end();
    return request.be32(NFTA_CHAIN_POLICY, drop_by_default ? NF_DROP : NF_ACCEPT);
}

/// Appends one expression to a rule; its attributes are added through `->` while this lives.
class Expression {
public:
    Expression(NetlinkRequest& rule, const char* name) : rule_{rule} {
        rule_.nest(NFTA_LIST_ELEM).text(NFTA_EXPR_NAME, name).nest(NFTA_EXPR_DATA);
    }
    Expression(const Expression&) = delete;
    Expression& operator=(const Expression&) = delete;
    ~Expression() { rule_.end().end(); }

    NetlinkRequest* operator->() { return &rule_; }
    void data(int type, Bytes value) { rule_.nest(type).bytes(NFTA_DATA_VALUE, value).end(); }

private:
    NetlinkRequest& rule_;
};

void put_load(NetlinkRequest& rule, const Test& test) {
    if (test.source == Test::Source::meta) {
        Expression(rule, "meta")->be32(NFTA_META_DREG, NFT_REG_1).be32(NFTA_META_KEY, test.place);
        return;
    }
    if (test.source == Test::Source::connection) {
        Expression(rule, "ct")->be32(NFTA_CT_DREG, NFT_REG_1).be32(NFTA_CT_KEY, test.place);
        return;
    }
    const bool network = test.source == Test::Source::network_header;
    Expression load{rule, "payload"};
    load->be32(NFTA_PAYLOAD_DREG, NFT_REG_1);
    load->be32(NFTA_PAYLOAD_BASE, network ? NFT_PAYLOAD_NETWORK_HEADER : NFT_PAYLOAD_TRANSPORT_HEADER);
    load->be32(NFTA_PAYLOAD_OFFSET, test.place).be32(NFTA_PAYLOAD_LEN, static_cast<std::uint32_t>(test.value.size()));
}

void put_test(NetlinkRequest& rule, const Test& test) {
    put_load(rule, test);
    if (!test.mask.empty()) {
        Expression bitwise{rule, "bitwise"};
        bitwise->be32(NFTA_BITWISE_SREG, NFT_REG_1).be32(NFTA_BITWISE_DREG, NFT_REG_1);
        bitwise->be32(NFTA_BITWISE_LEN, static_cast<std::uint32_t>(test.mask.size()));
        bitwise.data(NFTA_BITWISE_MASK, test.mask);
        bitwise.data(NFTA_BITWISE_XOR, Buffer(test.mask.size()));
    }
    Expression compare{rule, "cmp"};
    compare->be32(NFTA_CMP_SREG, NFT_REG_1).be32(NFTA_CMP_OP, test.equal ? NFT_CMP_EQ : NFT_CMP_NEQ);
    compare.data(NFTA_CMP_DATA, test.value);
}

void put_action(NetlinkRequest& rule, Action action) {
    if (action == Action::reset) {
        Expression(rule, "reject")->be32(NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST);
        return;
    }
    Expression last{rule, action == Action::masquerade ? "masq" : "immediate"};
    if (action == Action::masquerade) return;
    last->be32(NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT).nest(NFTA_IMMEDIATE_DATA).nest(NFTA_DATA_VERDICT);
    last->be32(NFTA_VERDICT_CODE, action == Action::accept ? NF_ACCEPT : NF_DROP).end().end();
}

NetlinkRequest rule_request(const std::string& table, const char* chain, const Rule& rule) {
    NetlinkRequest request = request_for(NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    request.text(NFTA_RULE_TABLE, table).text(NFTA_RULE_CHAIN, chain).nest(NFTA_RULE_EXPRESSIONS);
    for (const Match& match : rule.matches) {
        for (const Test& test : match) put_test(request, test);
    }
    put_action(request, rule.action);
    return request.end();
}

int commit(std::vector<NetlinkRequest> requests) {
    const nfgenmsg subsystem{AF_UNSPEC, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
    requests.insert(requests.begin(), {NFNL_MSG_BATCH_BEGIN, 0, subsystem});
    requests.emplace_back(NFNL_MSG_BATCH_END, 0, subsystem);
    return ask_netlink(NETLINK_NETFILTER, requests);
}

}  // namespace

Match input_device(int index) {
    return {meta_test(NFT_META_IIF, index)};
}

Match output_device(int index) {
    return {meta_test(NFT_META_OIF, index)};
}

Match input_group(std::uint32_t group, std::uint32_t mask) {
    return masked_meta_match(NFT_META_IIFGROUP, group, mask);
}

Match output_group(std::uint32_t group, std::uint32_t mask) {
    return masked_meta_match(NFT_META_OIFGROUP, group, mask);
}

Match mark(std::uint32_t value) {
    return {meta_test(NFT_META_MARK, value)};
}

Match socket_owner(std::uint32_t user) {
    return {meta_test(NFT_META_SKUID, user)};
}

Match family(Family family) {
    return {meta_test<std::uint8_t>(NFT_META_NFPROTO, family == Family::v4 ? NFPROTO_IPV4 : NFPROTO_IPV6)};
}

Match known_connection() {
    const std::uint32_t states = NF_CT_STATE_BIT(IP_CT_ESTABLISHED) | NF_CT_STATE_BIT(IP_CT_RELATED);
    return {{Test::Source::connection, NFT_CT_STATE, Buffer(sizeof states), to_buffer(bytes_of_value(states)), false}};
}

Match source(const Network& network) {
    return address_match(network, 12, 8);
}

Match destination(const Network& network) {
    return address_match(network, 16, 24);
}

Match udp_ports(std::uint16_t from, std::uint16_t to) {
    return {meta_test<std::uint8_t>(NFT_META_L4PROTO, IPPROTO_UDP),
            {Test::Source::transport_header, 0, to_buffer(bytes_of_value(htons(from)))},
            {Test::Source::transport_header, 2, to_buffer(bytes_of_value(htons(to)))}};
}

Match destination_port(Transport transport, std::uint16_t port) {
    return {meta_test<std::uint8_t>(NFT_META_L4PROTO, transport == Transport::udp ? IPPROTO_UDP : IPPROTO_TCP),
            {Test::Source::transport_header, 2, to_buffer(bytes_of_value(htons(port)))}};
}

Match icmpv6_type(std::uint8_t type) {
    return {meta_test<std::uint8_t>(NFT_META_NFPROTO, NFPROTO_IPV6),
            meta_test<std::uint8_t>(NFT_META_L4PROTO, IPPROTO_ICMPV6),
            {Test::Source::transport_header, 0, {type}}};
}

Match other_than(Match match) {
    match.back().equal = false;
    return match;
}

int replace_table(const std::string& name, const std::vector<Chain>& chains) {
    // Adding it first lets the deletion succeed whether or not it was there.
    std::vector<NetlinkRequest> requests{table_request(NFT_MSG_NEWTABLE, name), table_request(NFT_MSG_DELTABLE, name),
                                         table_request(NFT_MSG_NEWTABLE, name)};
    for (const Chain& chain : chains) {
        const HookPlace& place = hook_places.at(static_cast<std::size_t>(chain.hook));
        requests.push_back(chain_request(name, place, chain.drop_by_default));
        for (const Rule& rule : chain.rules) requests.push_back(rule_request(name, place.name, rule));
    }
    return commit(std::move(requests));
}

int delete_table(const std::string& name) {
    return commit({table_request(NFT_MSG_DELTABLE, name)});
}

std::vector<std::string> list_tables() {
    std::vector<std::string> names;
    ask_netlink(NETLINK_NETFILTER, {request_for(NFT_MSG_GETTABLE, NLM_F_DUMP)}, [&](const NetlinkMessage& message) {
        names.push_back(message.parse<nfgenmsg>().second.text(NFTA_TABLE_NAME));
    });
    return names;
}

Fd watch_changes() {
    return subscribe_to_netlink(NETLINK_NETFILTER, {NFNLGRP_NFTABLES});
}

bool reports_deleted_table(const Fd& watch) {
    bool deleted = false;
    const bool complete = drain_netlink(watch, [&](const NetlinkMessage& message) {
        deleted |= message.type == (NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_DELTABLE);
    });
    return deleted || !complete;
}

}  // namespace vpn::platform::nft
