// Any bytes as a configuration file, as every file that it names, and as a client's file on a server.

#include <cstdlib>

#include "core/config/card_id.hpp"
#include "core/config/client_settings.hpp"
#include "core/config/summary.hpp"
#include "tests/unit/support/config_files.hpp"

using namespace vpn;

namespace {

void check_pushes(const std::vector<std::string>& pushes) {
    for (const std::string& option : pushes) {
        if (option.find_first_of(std::string_view{",\r\n\0", 4}) != std::string::npos) std::abort();
    }
}

void load_as_config(std::string_view text) {
    const Config config = test::config_from_text(text, {{"self", std::string{text}}});
    if (config.connections.empty() == config.listeners.empty() || summarise(config).empty()) std::abort();
    for (const ConnectionConfig& connection : config.connections) {
        if (connection.link.wrapping >= config.tls.wrappings.size()) std::abort();
    }
    for (const auto& pool : {config.server.ipv4_pool, config.server.ipv6_pool}) {
        if (pool && pool->last < pool->first) std::abort();
    }
    check_pushes(config.server.pushes);
}

/// As --check does, which goes on past each fault.
void load_past_faults(std::string_view text) {
    test::config_from_text(text, {{"self", std::string{text}}}, [](const Error&) {});
}

void load_as_client_file(std::string_view text) {
    static const Config server = test::config_from_flags("--secret keys/k --push 'route 10.1.0.0 255.255.0.0'");
    const auto itself = [&](const std::string&) { return std::string{text}; };
    check_pushes(apply_client_settings(server, default_client_settings(server), text, "client", itself).pushes);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (const auto id = CardId::parse(text_of({data, size})); id && CardId::parse(id->serialize()) != id) std::abort();
    for (const auto load : {load_as_config, load_past_faults, load_as_client_file}) {
        try {
            load(text_of({data, size}));
        } catch (const Error& error) {
            if (error.code() != ExitCode::bad_config) std::abort();
        }
    }
    return 0;
}
