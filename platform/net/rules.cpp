#include "platform/net/rules.hpp"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "platform/net/netlink.hpp"
#include "platform/net/routing.hpp"
#include "platform/socket_address.hpp"

namespace vpn::platform {
namespace {

using RuleAction = RoutingRule::Action;

int send_rule(NetlinkRequest request, std::uint32_t priority) {
    return ask_kernel(request.u32(FRA_PRIORITY, priority).bytes(FRA_PROTOCOL, bytes_of_value(routing_tag)));
}

NetlinkRequest request_with_body(int type, int flags, Bytes body) {
    return NetlinkRequest{type, flags, value_of_bytes<fib_rule_hdr>(body)}.append(body.subspan(sizeof(fib_rule_hdr)));
}

ListedRule parse_rule(fib_rule_hdr header, const NetlinkAttributes& attributes) {
    const auto ports = value_of_bytes<fib_rule_port_range>(attributes.find(FRA_DPORT_RANGE));
    ListedRule rule{{.family = header.family == AF_INET ? Family::v4 : Family::v6,
                     .priority = attributes.u32(FRA_PRIORITY),
                     .action = header.action == FR_ACT_TO_TBL ? RuleAction::look_up
                               : header.action == FR_ACT_GOTO ? RuleAction::jump
                                                              : RuleAction::other,
                     .target = attributes.u32(header.action == FR_ACT_GOTO ? FRA_GOTO : FRA_TABLE),
                     .mark = attributes.u32(FRA_FWMARK),
                     .from = attributes.address(FRA_SRC),
                     .to = attributes.address(FRA_DST),
                     .to_ports = {ports.start, ports.end},
                     .input_device = attributes.text(FRA_IIFNAME)}};
    if (const Bytes from_ports = attributes.find(FRA_SPORT_RANGE); !from_ports.empty()) {
        const bool is_tcp = value_of_bytes<std::uint8_t>(attributes.find(FRA_IP_PROTO)) == IPPROTO_TCP;
        rule.from_port = {is_tcp ? Transport::tcp : Transport::udp,
                          value_of_bytes<fib_rule_port_range>(from_ports).start};
    }
    header.flags &= FIB_RULE_INVERT;  // the others report its state
    rule.has_our_tag = value_of_bytes<std::uint8_t>(attributes.find(FRA_PROTOCOL)) == routing_tag;
    rule.is_inverted = header.flags != 0;
    rule.matches_all = !rule.is_inverted && header.tos == 0;
    rule.takes_default_route = attributes.u32(FRA_SUPPRESS_PREFIXLEN) == UINT32_MAX;
    rule.body = to_buffer(bytes_of_value(header));
    attributes.for_each([&](int type, Bytes whole) {
        if (type == FRA_PRIORITY || type == FRA_PROTOCOL) return;
        rule.matches_all = rule.matches_all && (type == FRA_TABLE || type == FRA_SUPPRESS_PREFIXLEN);
        Writer{rule.body}.bytes(whole);
    });
    return rule;
}

}  // namespace

std::vector<ListedRule> list_rules() {
    std::vector<ListedRule> rules;
    ask_kernel({RTM_GETRULE, NLM_F_DUMP, fib_rule_hdr{}}, [&](const NetlinkMessage& message) {
        const auto [header, attributes] = message.parse<fib_rule_hdr>();
        if (header.family == AF_INET || header.family == AF_INET6) rules.push_back(parse_rule(header, attributes));
    });
    return rules;
}

int add_rule(const RoutingRule& rule) {
    const auto length = [](const std::optional<IpAddress>& host) {
        return static_cast<std::uint8_t>(host ? host->bits() : 0);
    };
    constexpr std::array<std::uint8_t, 3> actions{FR_ACT_TO_TBL, FR_ACT_GOTO, FR_ACT_NOP};
    NetlinkRequest request{RTM_NEWRULE, NLM_F_CREATE,
                           fib_rule_hdr{.family = static_cast<std::uint8_t>(address_family(rule.family)),
                                        .dst_len = length(rule.to),
                                        .src_len = length(rule.from),
                                        .action = actions.at(static_cast<std::size_t>(rule.action))}};
    if (rule.target != 0) request.u32(rule.action == RuleAction::jump ? FRA_GOTO : FRA_TABLE, rule.target);
    if (rule.mark != 0) request.u32(FRA_FWMARK, rule.mark);
    if (rule.from) request.bytes(FRA_SRC, rule.from->bytes());
    if (rule.to) request.bytes(FRA_DST, rule.to->bytes());
    if (const auto [first, last] = rule.to_ports; first != 0) {
        request.bytes(FRA_DPORT_RANGE, bytes_of_value(fib_rule_port_range{first, last}));
    }
    if (rule.from_port) {
        const auto [transport, port] = *rule.from_port;
        request.bytes(FRA_IP_PROTO,
                      bytes_of_value<std::uint8_t>(transport == Transport::tcp ? IPPROTO_TCP : IPPROTO_UDP));
        request.bytes(FRA_SPORT_RANGE, bytes_of_value(fib_rule_port_range{port, port}));
    }
    if (!rule.input_device.empty()) request.text(FRA_IIFNAME, rule.input_device);
    return send_rule(std::move(request), rule.priority);
}

int copy_rule(const ListedRule& rule, std::uint32_t priority) {
    return send_rule(request_with_body(RTM_NEWRULE, NLM_F_CREATE, rule.body), priority);
}

int delete_rule(const ListedRule& rule) {
    return send_rule(request_with_body(RTM_DELRULE, 0, rule.body), rule.priority);
}

}  // namespace vpn::platform
