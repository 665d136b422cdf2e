#include "core/config/push.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/resolve/resolve.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/config/table/table.hpp"

namespace vpn {
namespace {

/// Whether the filters let the option through. Throws if one rejects it.
bool passes_filters(const PullConfig& pull, std::string_view option) {
    for (const PullFilter& filter : pull.filters) {
        if (!option.starts_with(filter.prefix)) continue;
        if (filter.action != PullFilter::Action::reject) return filter.action == PullFilter::Action::accept;
        throw ConfigError{"pull-filter",
                          fmt::format("the server pushed an option that starts with {}", in_quotes(filter.prefix)),
                          "change `reject` to `ignore` to connect without it"};
    }
    return true;
}

bool has_trait(std::string_view name, options::Traits trait) {
    const options::Option* option = options::find_option(name);
    return option != nullptr && (option->traits & trait) != 0;
}

/// `route 10.1.0.0 0.0.0.0` is the default route, and `route ::/0` is a route-ipv6. Filters judge such a line for what
/// it comes to as well.
bool route_passes_filters(const PullConfig& pull, const Directive& line, const RouteConfig& route) {
    const IpAddress& address = route.destination.address;
    const bool is_as_written =
        IpAddress::parse(cut(line.text(0), '/').first) == address && address.is_v4() == (line.name == "route");
    return is_as_written || route.destination.kind != RouteAddress::Kind::literal ||
           passes_filters(pull, route_option({address, route.prefix}));
}

/// Filters see the option as it was understood too, so that quotes, dashes or extra blanks do not slip it past them.
void apply_pushed(options::Draft& draft, std::string_view text) {
    const PullConfig& pull = draft.config.pull;
    if (!passes_filters(pull, text)) return;
    std::optional<Directive> line;
    const auto skip = [&](const ConfigError& error) {
        if (has_trait(line ? line->name : pushed_option_name(text), options::is_vital)) throw ConfigError{error};
        options::add_remark(draft.config.warnings, fmt::format("{} (skipped)", error.what()));
    };
    try {
        line = tokenise_pushed(text);
    } catch (const ConfigError& error) {
        skip(error);
    }
    if (!line) return;

    options::strip_optional_prefix(*line);
    if (!passes_filters(pull, line->name + (line->args.empty() ? "" : " ") + join(line->args, " "))) return;
    if (!pull.take_routes && has_trait(line->name, options::is_routing)) return;
    std::vector<RouteConfig>& routes = draft.config.routing.routes;
    const std::size_t routes_before = routes.size();
    try {
        options::apply_directive(draft, *line, true);
    } catch (const ConfigError& error) {
        skip(error);
    }
    if (routes.size() > routes_before && !route_passes_filters(pull, *line, routes.back())) routes.pop_back();
}

void finish_link(const options::Draft& draft, const LinkConfig& own, LinkConfig& link) {
    link = draft.link.link;
    const bool mssfix_follows_mtu = own.mssfix == options::default_mssfix(own);
    link.mssfix = draft.link.mssfix.value_or(mssfix_follows_mtu ? options::default_mssfix(link) : own.mssfix);
    link.exit_notify = draft.link.exit_notify.value_or(own.exit_notify);
}

/// A server may add to the user's own full tunnel, and take nothing away.
void keep_full_tunnel(options::Draft& draft, const RoutingConfig& own) {
    RoutingConfig& routing = draft.config.routing;
    const bool takes_ipv4 = own.takes_all(Family::v4);
    if (!takes_ipv4 && !own.takes_all(Family::v6)) return;
    if (own.redirect_ipv4 && !std::exchange(routing.redirect_ipv4, true)) {
        draft.warn("redirect-gateway", "the server's !ipv4 gives way to your own redirect-gateway");
    }
    if (routing.delay > own.delay) {
        draft.note("route-delay", "your own full tunnel does not wait for the server's delay");
        routing.delay = own.delay;
    }
    for (RouteConfig& route : std::span{routing.routes}.subspan(own.routes.size())) {
        route.may_bypass = !takes_ipv4 && route.family == Family::v4;
    }
    for (RouteConfig& route : std::span{routing.routes}.first(own.routes.size())) {
        if (route.prefix == 0 && !route.metric) route.metric = own.metric.value_or(0);
    }
}

}  // namespace

Config apply_push(const Config& own, std::span<const std::string> options) {
    if (options.size() > max_pushed_options) {
        throw ConfigError{"pushed by the server", fmt::format("there are more than {} options", max_pushed_options),
                          ""};
    }
    options::Draft draft{.config = own, .place = options::Place::push};
    Config& config = draft.config;
    config.notes.clear();
    config.warnings.clear();
    config.echoes.clear();
    draft.link.link = own.link;

    for (const std::string& option : options) apply_pushed(draft, trim(option));

    keep_full_tunnel(draft, own.routing);
    finish_link(draft, own.link, config.link);
    if (config.data.framing != own.data.framing) options::check_framing(draft);
    if (config.device.type == DeviceType::tap && config.device.ipv4 && config.device.ipv4->peer) {
        throw draft.error("ifconfig", "the server's device is a tun, and ours is a tap", "use dev tun");
    }
    return std::move(config);
}

std::string_view pushed_option_name(std::string_view option) {
    return cut(trim(option), ' ').first;
}

std::string ifconfig_option(const InterfaceAddress& address) {
    const Network& local = address.local;
    if (local.address.is_v4()) {
        return fmt::format("ifconfig {} {}", local.address,
                           address.peer.value_or(IpAddress::netmask(Family::v4, local.prefix)));
    }
    return fmt::format("ifconfig-ipv6 {} {}", local, address.peer.value_or(local.base().address.plus(1)));
}

std::string route_option(const Network& network) {
    if (!network.address.is_v4()) return fmt::format("route-ipv6 {}", network);
    return fmt::format("route {} {}", network.address, IpAddress::netmask(Family::v4, network.prefix));
}

}  // namespace vpn
