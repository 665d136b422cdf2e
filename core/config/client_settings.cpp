#include "core/config/client_settings.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/push.hpp"
#include "core/config/resolve/resolve.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/config/table/table.hpp"

namespace vpn {
namespace {

/// The network of a pushed route that goes through the tunnel. What a client would not understand is none.
std::optional<Network> tunnelled_network(const std::string& option) {
    if (pushed_option_name(option) != "route" && pushed_option_name(option) != "route-ipv6") return std::nullopt;
    const std::vector<RouteConfig> routes = apply_push({}, {&option, 1}).routing.routes;
    if (routes.empty()) return std::nullopt;
    const RouteConfig& route = routes.front();
    if (route.destination.kind != RouteAddress::Kind::literal || route.gateway != RouteAddress{}) return std::nullopt;
    return Network{route.destination.address, route.prefix};
}

/// A gateway that was told to send its own LAN's traffic into the tunnel would cut that LAN off.
void drop_routes_to_own_networks(ClientSettings& client) {
    if (client.iroutes.empty()) return;
    std::erase_if(client.pushes, [&](const std::string& option) {
        const std::optional<Network> network = tunnelled_network(option);
        return network && std::ranges::count(client.iroutes, *network) > 0;
    });
}

/// `included` counts the files that `config` lines have led to.
void read_client_file(options::Draft& draft, std::string_view text, std::string_view source, const ReadIncluded& read,
                      int& included) {
    constexpr int most_included = 64;  // they are read on the control thread each time that the client connects
    const crypto::SecretText decoded = decode_text(text);
    FileTokeniser tokeniser{decoded, std::string{source}};
    while (std::optional<Directive> line = tokeniser.next()) {
        const bool optional = options::strip_optional_prefix(*line);
        options::apply_directive(draft, *line, optional);
        if (line->name != "config") continue;
        if (++included > most_included)
            throw line->error(fmt::format("more than {} files are included", most_included),
                              "does one include itself?");
        const std::string& name = line->text(0);
        const std::string path =
            draft.within_chroot(name.starts_with(group_prefix) ? draft.config.process.site + name : name);
        std::string content;
        try {
            content = read(path);
        } catch (const Error& error) {
            throw line->error(error.what(), "");
        }
        read_client_file(draft, content, path, read, included);
    }
}

}  // namespace

std::vector<std::string> client_file_folders(const Config& server) {
    if (server.server.client_config_dir.empty()) return {};
    if (server.process.site.empty()) return {server.server.client_config_dir};
    return {server.server.client_config_dir, server.process.site + std::string{cut(group_prefix, '/').first}};
}

ClientSettings default_client_settings(const Config& server) {
    return {.access = server.server.access,
            .pushes = server.server.pushes,
            .liveness = server.liveness,
            .framing = server.data.framing,
            .ciphers = server.data.ciphers,
            .line = server.data.line};
}

ClientSettings apply_client_settings(const Config& server, const ClientSettings& earlier, std::string_view text,
                                     std::string_view source, const ReadIncluded& read) {
    options::Draft draft{.place = options::Place::client_file, .client = earlier};
    Config& config = draft.config;
    config.liveness = earlier.liveness;
    config.data.framing = earlier.framing;
    config.data.ciphers = earlier.ciphers;
    config.data.line = earlier.line;
    config.data.allow_compression = server.data.allow_compression;
    config.process = server.process;

    int included = 0;
    read_client_file(draft, text, source, read, included);
    if (config.data.framing != earlier.framing) options::check_framing(draft);
    options::check_access_rules(draft, server.device.type);
    if (server.server.username_as_common_name && !server.server.require_client_config) {
        draft.refuse({"totp"}, "under username-as-common-name, another spelling of the name would need no code",
                     "add ccd-exclusive to the server's configuration");
    }

    ClientSettings client = std::move(draft.client);
    client.liveness = config.liveness;
    client.framing = config.data.framing;
    client.ciphers = std::move(config.data.ciphers);
    client.line = config.data.line;
    client.notes = std::move(config.notes);
    client.notes.insert(client.notes.end(), config.warnings.begin(), config.warnings.end());
    if (client.ipv6 && !client.ipv6->peer && server.device.ipv6) client.ipv6->peer = server.device.ipv6->local.address;
    drop_routes_to_own_networks(client);
    return client;
}

}  // namespace vpn
