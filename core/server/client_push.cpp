#include "core/server/client_push.hpp"

#include "core/base/format.hpp"
#include "core/config/push.hpp"
#include "core/peering/options_string.hpp"

namespace vpn {
namespace {

void push_terms(PushedOptions& options, const Offer& offer, const Terms& terms) {
    if (terms.peer_id) options.push_back(fmt::format("peer-id {}", *terms.peer_id));
    if (!offer.info.ciphers().empty()) options.push_back("cipher " + terms.cipher);
    if (terms.control_exit) {
        options.push_back(fmt::format("protocol-flags cc-exit{}{}{}{}", terms.key_exporter ? " tls-ekm" : "",
                                      terms.dynamic_tls_crypt ? " dyn-tls-crypt" : "",
                                      terms.epoch_format ? " aead-epoch" : "", terms.line_reports ? " vpn-line" : ""));
    } else if (terms.key_exporter) {
        options.emplace_back("key-derivation tls-ekm");
    }
}

/// A stock client reads the second argument of `ifconfig` by the topology. Where a fixed address is written for the
/// other one, as files from OpenVPN 2.7 are for `subnet`, that client is pushed the topology that fits.
void fit_topology(PushedOptions& options, const InterfaceAddress& client, const InterfaceAddress& server) {
    const auto is_topology = [](const std::string& option) { return pushed_option_name(option) == "topology"; };
    const auto pushed = std::find_if(options.rbegin(), options.rend(), is_topology);
    if (pushed == options.rend() || pushed->ends_with("subnet") != client.peer.has_value()) return;
    *pushed = client.peer ? "topology net30" : "topology subnet";
    std::erase_if(options, [](const std::string& option) { return pushed_option_name(option) == "route-gateway"; });
    options.push_back(client.peer ? route_option(server.local.base())
                                  : fmt::format("route-gateway {}", server.local.address));
}

}  // namespace

std::optional<Framing> migrated_framing(const Config& config, const Offer& offer) {
    if (!config.data.migrate_compression || !find_option(offer.options, "comp-lzo")) return std::nullopt;
    return offer.info.number("IV_COMP_STUBv2") == 1 ? Framing::stub_v2 : Framing::lzo_stub;
}

PushedOptions options_to_push(const Config& config, const ClientSettings& settings, const ClientInfo& client,
                              const Offer& offer, const Terms& terms) {
    PushedOptions options = settings.pushes;
    if (client.ipv6 && settings.push_ipv6) options.push_back(ifconfig_option(*client.ipv6));
    if (auto told = client.ipv4; told && settings.push_ipv4) {
        if (settings.ipv4_alias) told->local.address = *settings.ipv4_alias;
        if (config.device.ipv4) fit_topology(options, *told, *config.device.ipv4);
        options.push_back(ifconfig_option(*told));
    }
    if (const auto framing = migrated_framing(config, offer)) {
        options.emplace_back(*framing == Framing::stub_v2 ? "compress stub-v2" : "comp-lzo no");
    }
    push_terms(options, offer, terms);

    if (offer.info.number("IV_MTU") > 0 && options_named(options, {"tun-mtu"}).empty())
        options.push_back(fmt::format("tun-mtu {}", config.link.tun_mtu));
    return options;
}

}  // namespace vpn
