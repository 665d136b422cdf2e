#include "core/status/dialogue.hpp"

#include "core/status/status_file.hpp"

namespace vpn {

std::size_t kick_clients(ControlledProcess& tunnel, std::string_view name_or_address) {
    const std::optional<Endpoint> address = Endpoint::parse(name_or_address);
    std::size_t count = 0;
    for (const ClientReport& client : tunnel.report(true).clients) {
        if (client.name == name_or_address || status_field(client.name) == name_or_address ||
            client.remote == address) {
            tunnel.kick(client.id, false);
            ++count;
        }
    }
    return count;
}

}  // namespace vpn
