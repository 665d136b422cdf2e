#include "platform/host/route_keeper.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "core/base/format.hpp"
#include "platform/files.hpp"
#include "platform/host/firewall.hpp"
#include "platform/net/netlink.hpp"

namespace vpn::platform {
namespace {

constexpr std::size_t most_spared_servers = 4;
constexpr std::size_t most_sources = 8;
constexpr std::size_t most_script_routes = 32768;
/// A script may add thousands of routes while the helper is busy.
constexpr int news_buffer_size = 8 << 20;

/// Its routes come from a VPN, and never from the local network.
bool is_vpn_device(const LinkReport& link) {
    return has_tunnel_group(link) || link.kind == "tun" || link.kind == "wireguard" || link.kind.starts_with("ovpn");
}

std::optional<LinkReport> translator_among(const std::vector<ListedRoute>& routes) {
    const auto way = best_default_route(routes, Family::v4);
    std::optional<LinkReport> link = way ? find_link(way->device) : std::nullopt;
    return link && link->kind == "tun" && !has_tunnel_group(*link) ? link : std::nullopt;
}

std::vector<ListedRoute> list_default_routes() {
    return list_routes([](const ListedRoute& route) {
        return route.table == main_table && route.destination.prefix == 0 && route.origin != RouteOrigin::tunnel;
    });
}

}  // namespace

bool means_no_ipv6(Family family, int error) {
    return family == Family::v6 && (error == EAFNOSUPPORT || error == EOPNOTSUPP || error == EACCES);
}

std::optional<IpAddress> find_default_gateway(Family family) {
    const auto route = best_default_route(list_default_routes(), family);
    return route ? route->gateway : std::nullopt;
}

std::optional<LinkReport> find_translator() {
    return translator_among(list_default_routes());
}

RouteKeeper::RouteKeeper(Journal& journal, bool isolated)
    : journal_{journal},
      isolated_{isolated},
      news_{subscribe_to_netlink(NETLINK_ROUTE,
                                 {RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_ROUTE,
                                  RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_RULE})} {
    if (!news_) throw os_error("watch the network for changes");
    ::setsockopt(news_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &news_buffer_size, sizeof news_buffer_size);
}

bool RouteKeeper::is_ours(const ListedRoute& route) const {
    return route.origin == RouteOrigin::tunnel && (route.table == journal_.id() || in_host_tables_.contains(route));
}

bool RouteKeeper::matters(const ListedRoute& route) const {
    if (is_ours(route)) return true;
    if (route.origin == RouteOrigin::tunnel && route.table > journal_.id() && is_tunnel_table(route.table)) {
        // An earlier tunnel has one of these for each of its networks, whatever state it is in.
        return route.kind == KernelRoute::Kind::unreachable && route.destination.prefix > 1 &&
               find_covering(interests_, route.destination) != interests_.end();
    }
    return route.table == main_table && (route.destination.prefix == 0 || !route.gateway ||
                                         find_covering(interests_, route.destination) != interests_.end());
}

bool RouteKeeper::read_news(bool scripts_ran) {
    bool is_due = false;
    const bool complete = drain_netlink(news_, [&](const NetlinkMessage& message) {
        if (message.type != RTM_NEWROUTE && message.type != RTM_DELROUTE) {
            // Wireless drivers report their scans as links that have not changed.
            is_due = is_due || message.type != RTM_NEWLINK || message.parse<ifinfomsg>().first.ifi_change != 0;
        } else if (const std::optional<ListedRoute> route = parse_route(message)) {
            is_due = is_due || matters(*route);
            const bool is_from_script = scripts_ran && route->origin == RouteOrigin::unknown;
            if (message.type == RTM_DELROUTE) {
                from_scripts_.erase(*route);
            } else if (is_from_script && from_scripts_.size() < most_script_routes) {
                from_scripts_.insert(*route);
            }
        }
    });
    return is_due || !complete;
}

/// `present` gets those of our own routes that the kernel has.
RoutingFacts RouteKeeper::survey(const RoutingWishes& wishes, std::set<KernelRoute>& present) {
    RoutingFacts facts{.table = journal_.id(),
                       .chosen_table = wishes.chosen_table,
                       .tap = wishes.tap,
                       .isolated = isolated_,
                       .owns_addresses = wishes.owns_addresses,
                       .addresses = list_addresses(),
                       .dns_servers = wishes.dns_servers};
    for (const Endpoint& server : wishes.servers) facts.peers.push_back(server.address);
    facts.servers = facts.peers;
    for (const Endpoint& server : wishes.name_servers) facts.servers.push_back(server.address);
    for (const LinkReport& link : list_links()) {
        if (link.state.index != wishes.device) {
            if (is_vpn_device(link)) facts.other_tunnels.insert(link.state.index);
            continue;
        }
        facts.device = wishes.device;
        // A VRF keeps its subnets apart, and its packets arrive on another interface.
        if (link.is_enslaved)
            std::erase_if(facts.addresses, [&](const LinkAddress& each) { return each.device == facts.device; });
    }
    facts.is_held = wishes.is_held || facts.device != wishes.device;
    std::vector<LinkAddress> own = facts.addresses;
    std::erase_if(own, [&](const LinkAddress& link) { return link.device != facts.device; });
    if (!facts.is_held || !own.empty()) own_addresses_ = std::move(own);
    for (const LinkAddress& link : own_addresses_) facts.own_subnets.insert(link.subnet());
    interests_ = facts.own_subnets;

    bool is_wide = wishes.routes.redirect_ipv4 || wishes.routes.redirect_ipv6;
    for (const Route& route : wishes.routes.routes) {
        interests_.insert(route.destination.base());
        is_wide = is_wide || route.destination.prefix <= 1;
    }
    for (const IpAddress& server : facts.servers) interests_.insert(Network::host(server));
    if (is_wide) interests_.insert({whole_family(Family::v4), whole_family(Family::v6)});

    for (ListedRoute& route : list_routes([&](const ListedRoute& each) { return matters(each); })) {
        if (is_ours(route)) {
            present.insert(route);
            continue;
        }
        if (route.origin == RouteOrigin::unknown && from_scripts_.contains(route))
            route.origin = RouteOrigin::administrator;
        facts.host_routes.push_back(route);
    }
    return facts;
}

std::vector<OuterWay> RouteKeeper::outer_ways(const RoutingWishes& wishes, const RoutingFacts& facts,
                                              const RoutePlan& plan) const {
    std::vector<OuterWay> ways;
    for (const Endpoint& server :
         std::span{wishes.servers}.last(std::min(wishes.servers.size(), most_spared_servers))) {
        // When IPv6 finds no route, it picks a source and tries again, so there the source alone proves nothing.
        ways.push_back({{server.address, server.address.is_v4() ? std::uint16_t{0} : server.port}});
    }
    for (const Endpoint& server : wishes.name_servers) ways.push_back({server});
    // A router whose ARP requests fail the reverse-path check gets no answer, and then delivers nothing.
    for (const ListedRoute& route : facts.host_routes) {
        const bool is_router = route.destination == whole_family(Family::v4) && route.gateway;
        if (is_router && plan.takes(*route.gateway)) ways.push_back({{*route.gateway, OuterWay::no_port}});
    }
    for (auto& [far, sources] : ways) {
        const int device = find_way_out(far.address, journal_.mark());
        for (const LinkAddress& link : facts.addresses) {
            const IpAddress& source = link.address.local.address;
            const bool suits = link.device == device && device != facts.device && source.family == far.address.family;
            if (suits && sources.size() < most_sources) sources.push_back(source);
        }
    }
    return ways;
}

RoutingOutcome RouteKeeper::match(const RoutingWishes& wishes) {
    std::set<KernelRoute> present;
    const RoutingFacts facts = survey(wishes, present);
    RoutePlan plan = plan_routes(wishes.routes, facts);
    for (const std::string& problem : plan.problems) remarks_.say_once(problem);

    std::vector<IpAddress> own;
    for (const LinkAddress& link : own_addresses_) own.push_back(link.address.local.address);
    // Rules that spare the tunnel's own packets do no harm while the table is empty.
    const RuleFacts rule_facts{
        journal_.id(),  journal_.outer_marks(), outer_ways(wishes, facts, plan),
        std::move(own), wishes.own_ports,       translator_among(facts.host_routes).value_or(LinkReport{}).name,
        list_rules()};
    for (const Family family : {Family::v4, Family::v6}) {
        const bool has_table = std::ranges::any_of(plan.routes, [&](const KernelRoute& route) {
            return route.table == journal_.id() && route.destination.address.family == family;
        });
        RulePlan rules = has_table ? plan_rules(family, rule_facts) : RulePlan{};
        if (!has_table && family == Family::v4 && !isolated_) rules.rules = {closing_rule(family, journal_.id())};
        if (rules.is_overruled && plan.is_full) {
            remarks_.say_once(
                fmt::format("a rule of this host sends all traffic to the main table, and so around the "
                            "tunnel; give it a priority above {}",
                            journal_.id() + Journal::id_step));
        }
        match_rules(family, rules, rule_facts.present);
    }
    match_routes(plan.routes, present);

    RoutingOutcome outcome{plan.is_full, std::move(plan.bypassed), {}, facts.other_tunnels};
    for (const LinkAddress& link : facts.addresses) {
        if (link.device == facts.device) outcome.own_addresses.push_back(link.address.local.address);
    }
    for (const ListedRoute& route : facts.host_routes) {
        const bool is_tunnel = route.device == facts.device || facts.other_tunnels.contains(route.device);
        if (route.destination.prefix == 0 && route.device != 0 && !is_tunnel) outcome.uplinks.insert(route.device);
    }
    return outcome;
}

void RouteKeeper::match_routes(const std::vector<KernelRoute>& wanted, const std::set<KernelRoute>& present) {
    const auto install = [&](bool in_host_tables) {
        for (const KernelRoute& route : wanted) {
            if (present.contains(route) || (route.table != journal_.id() && !in_host_tables)) continue;
            const int error = add_route(route);
            if (error == 0 || error == EEXIST || means_no_ipv6(route.destination.address.family, error)) continue;
            // With its unreachable twin in place, a missing route loses traffic but leaks none.
            if (route.kind == KernelRoute::Kind::unreachable)
                throw os_error("guard the route to " + route.destination.to_string(), error);
            remarks_.say_once(fmt::format("no route to {}: {}", route.destination, describe_errno(error)));
        }
    };
    std::vector<Change> shared;
    for (const KernelRoute& route : wanted) {
        if (route.table != journal_.id()) shared.emplace_back(route);
    }
    try {
        journal_.record(shared);
    } catch (const Error&) {
        install(false);  // the tunnel's own table needs no record, so a full disk opens nothing
        throw;
    }
    in_host_tables_.clear();
    for (const Change& change : shared) in_host_tables_.insert(std::get<KernelRoute>(change));

    // The new go in before the old come out, so that no packet slips through in between; and once more afterwards,
    // since the kernel takes some different routes for the same.
    install(true);
    bool has_removed = journal_.undo_all_but(shared, is_change_of<KernelRoute>);
    const std::set<KernelRoute> kept{wanted.begin(), wanted.end()};
    for (const KernelRoute& route : present) {
        if (route.table == journal_.id() && !kept.contains(route)) has_removed |= delete_route(route) == 0;
    }
    if (has_removed) install(true);
}

void RouteKeeper::match_rules(Family family, const RulePlan& plan, const std::vector<ListedRule>& present) {
    std::vector<ListedRule> copies;
    std::vector<ListedRule> unwanted;
    std::set<RoutingRule> missing{plan.rules.begin(), plan.rules.end()};
    for (const ListedRule& rule : present) {
        if (rule.family != family || !rule.has_our_tag || rule.priority - journal_.id() >= Journal::id_step) continue;
        if (rule.priority == journal_.id()) {
            copies.push_back(rule);
        } else if (missing.erase(rule) == 0) {
            unwanted.push_back(rule);
        }
    }
    const auto require = [&](int error) {
        // A kernel that has IPv6 but no rules for it would leak.
        if (error == 0 || (means_no_ipv6(family, error) && !file_exists("/proc/sys/net/ipv6"))) return;
        throw os_error("add a routing rule", error, "a tunnel needs Linux 4.17 or later with policy routing");
    };
    if (copies.size() < std::exchange(copies_made_[family], plan.copies.size()) && missing.empty()) {
        log::warning(
            "the tunnel's copy of a rule was deleted, and is back; to delete the rule itself, give its 'pref'");
    }
    // Their order matters, so they are replaced as a whole. Of two that are alike, the kernel deletes the older.
    if (!std::ranges::equal(copies, plan.copies, {}, &ListedRule::body, &ListedRule::body)) {
        for (const ListedRule& rule : plan.copies) require(copy_rule(rule, journal_.id()));
        unwanted.insert(unwanted.end(), copies.begin(), copies.end());
    }
    for (const RoutingRule& rule : plan.rules) {
        if (missing.erase(rule) > 0) require(add_rule(rule));
    }
    for (const ListedRule& rule : unwanted) delete_rule(rule);
}

}  // namespace vpn::platform
