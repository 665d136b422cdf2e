// A hostile server's push. Whatever it says, it must not gain a script, a file or unsafe text in the client.

#include "core/base/text.hpp"
#include "core/config/push.hpp"
#include "core/config/syntax/directive.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/config_files.hpp"

using namespace vpn;
using test::require;

namespace {

void check_pushed(const Config& own, const Config& pushed) {
    require(pushed.scripts.commands.empty() && pushed.scripts.plugins.empty());
    require(pushed.mode == own.mode && pushed.role == own.role && pushed.listeners == own.listeners);
    require(pushed.connections.size() == 1 && pushed.connections[0].host == "a" && !pushed.connections[0].proxy);
    require(pushed.files_read == own.files_read && pushed.data.ciphers == own.data.ciphers);
    require(pushed.routing.kill_switch && !pushed.routing.nat && pushed.device.name == own.device.name);
    for (const auto& [name, value] : pushed.scripts.environment) {
        require(name.starts_with("OPENVPN_") && is_made_of(name, "_") && is_made_of(value, " ._:/@=+-"));
    }
    for (const std::string& option : pushed.dns.foreign_options()) require(is_made_of(option, " ._:/@=+-~"));
    const auto resolvers = pushed.dns.effective();
    for (const std::string& domain : resolvers.search_domains) require(is_domain_name(domain));
    for (const std::string& domain : resolvers.routed_domains) require(domain == "." || is_domain_name(domain));
    for (const RouteConfig& route : pushed.routing.routes) {
        require(route.destination.hostname.empty() && route.gateway.hostname.empty());
        require(route.destination.address == route.destination.address.masked(route.prefix));
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const Config own =
        test::config_from_flags("--secret keys/k --remote a --kill-switch --pull-filter ignore 'route 10.66.'");
    const std::vector<std::string_view> pieces = split(text_of({data, size}), ',');
    try {
        check_pushed(own, apply_push(own, std::vector<std::string>{pieces.begin(), pieces.end()}));
    } catch (const ConfigError&) {
        // Refusing the push is always safe.
    }
    return 0;
}
