// A hostile server's push. Whatever it says, it must not gain a script, a file or unsafe text in the client.

#include <cstdlib>

#include "core/base/text.hpp"
#include "core/config/push.hpp"
#include "core/config/syntax/directive.hpp"
#include "tests/unit/support/config_files.hpp"

using namespace vpn;

namespace {

void require(bool condition) {
    if (!condition) std::abort();
}

void check_pushed(const Config& own, const Config& pushed) {
    require(pushed.scripts.commands.empty());
    require(pushed.files_read == own.files_read && pushed.data.ciphers == own.data.ciphers);
    require(pushed.routing.kill_switch && !pushed.routing.nat && pushed.device.name == own.device.name);
    for (const auto& [name, value] : pushed.scripts.environment) {
        require(name.starts_with("OPENVPN_") && is_made_of(name, "_") && is_made_of(value, " ._:/@=+-"));
    }
    for (const std::string& option : pushed.dns.foreign_options()) require(is_made_of(option, " ._:/@=+-"));
    for (const std::string& domain : pushed.dns.effective().search_domains) require(is_domain_name(domain));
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
