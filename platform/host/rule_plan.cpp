#include "platform/host/rule_plan.hpp"

#include <algorithm>

#include "platform/host/journal.hpp"

namespace vpn::platform {
namespace {

enum RuleStep : std::uint32_t { mark_step = 1, port_step, way_step, table_step, end_step };

/// The kernel takes no range that ends higher.
constexpr int highest_rule_port = 65534;

bool asks_main_table(const ListedRule& rule) {
    return rule.matches_all && rule.action == RoutingRule::Action::look_up && rule.target == main_table;
}

}  // namespace

RoutingRule closing_rule(Family family, std::uint32_t id) {
    return {family, id + end_step, RoutingRule::Action::other};
}

RulePlan plan_rules(Family family, const RuleFacts& facts) {
    RulePlan plan{.rules = {closing_rule(family, facts.id)}};
    const auto spare = [&](RuleStep step, const RoutingRule& packets) {
        // The local network may lease the tunnel's very address, which every program sends from.
        if (packets.from && std::ranges::count(facts.own_addresses, *packets.from) > 0) return;
        RoutingRule& rule = plan.rules.emplace_back(packets);
        rule.family = family;
        rule.priority = facts.id + step;
        rule.action = RoutingRule::Action::jump;
        rule.target = facts.id + end_step;
    };
    const auto take = [&](RuleStep step, const std::optional<IpAddress>& to, int first_port, int last_port) {
        if (first_port > last_port) return;
        plan.rules.push_back(
            {family, facts.id + step, RoutingRule::Action::look_up, facts.id, 0, {}, to, {first_port, last_port}});
    };

    for (const std::uint32_t mark : facts.outer_marks) spare(mark_step, {.mark = mark});
    if (family == Family::v6 && !facts.translator.empty()) spare(mark_step, {.input_device = facts.translator});
    for (const auto& [far, sources] : facts.outer_ways) {
        if (far.address.family != family || sources.empty()) continue;
        if (far.port != 0) {
            take(port_step, far.address, 1, far.port - 1);
            take(port_step, far.address, far.port + 1, highest_rule_port);
        }
        for (const IpAddress& source : sources) spare(way_step, {.from = source, .to = far.address});
    }
    for (const auto& port : facts.own_ports) {
        if (family == Family::v4) spare(way_step, {.input_device = "lo", .from_port = port});
    }

    bool is_before_main = true;
    bool is_before_default = true;
    for (const ListedRule& rule : facts.present) {
        if (rule.family != family) continue;
        if (rule.priority < facts.id) {
            plan.is_overruled = plan.is_overruled || (asks_main_table(rule) && rule.takes_default_route);
        } else if (rule.has_our_tag) {
            // What an earlier tunnel spares, and how far.
            if (rule.priority < facts.id + Journal::id_step) continue;
            const std::uint32_t step = rule.priority % Journal::id_step;
            if (step == way_step && (rule.from || rule.from_port)) spare(way_step, rule);
            if (step == port_step && rule.to_ports.first != 0)
                take(port_step, rule.to, rule.to_ports.first, rule.to_ports.second);
        } else {
            is_before_main = is_before_main && !asks_main_table(rule);
            is_before_default = is_before_default && !(asks_main_table(rule) && rule.takes_default_route);
            // Between the two, a rule for everything stands in for a default route, which a tunnel overrules.
            const bool is_selective = !rule.matches_all && !rule.is_inverted;
            if (is_before_main || (is_before_default && is_selective)) plan.copies.push_back(rule);
            // "All but this mark" is how another VPN spares its own packets, and ours may travel inside it.
            if (rule.is_inverted && rule.mark != 0 && !is_before_main) spare(mark_step, {.mark = rule.mark});
        }
    }
    take(table_step, {}, 0, 0);
    return plan;
}

}  // namespace vpn::platform
