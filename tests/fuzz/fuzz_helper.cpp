// Requests from a main process that has been taken over. Nothing is executed, opened or sent to the kernel: what the
// checks let through is compared with what the policy says.

#include "core/base/text.hpp"
#include "platform/card/card_process.hpp"
#include "platform/helper/checks.hpp"
#include "platform/helper/plugin_process.hpp"
#include "platform/host/dns.hpp"
#include "platform/host/resolv_conf.hpp"
#include "platform/host/route_plan.hpp"
#include "tests/fuzz/harness.hpp"

namespace {

using namespace vpn;
using namespace vpn::platform;
using test::require;

const Policy& policy() {
    static const Policy fixed{.device = true,
                              .routes = true,
                              .dns = true,
                              .ports = {1194},
                              .readable_files = {"/v/crl"},
                              .readable_folders = {"/v/ccd"},
                              .writable_files = {"/v/status"},
                              .scripts = {{Hook::up, {"/v/up"}}}};
    return fixed;
}

void judge(const request::OpenFile& file) {
    const std::string_view path = file.path.c_str();  // as the kernel would read it
    require(path == "/v/crl" || path == "/v/status" ||
            (path.starts_with("/v/ccd/") && path.rfind('/') == 6 && path.size() > 7 && path != "/v/ccd/.."));
}

void judge(const request::WriteFile& file) {
    require(file.path == "/v/status");
}

void judge(const request::OpenSockets& open) {
    require(open.socket.local.port == 0 || open.socket.local.port == 1194);
}

void judge(const request::RunScript& run) {
    const Command command = script_command(run.script, policy());
    require(command.words.at(0) == "/v/up");
    for (const std::string& variable : command.environment) {
        require(!variable.starts_with("LD_") && !variable.starts_with("PATH=") && !variable.starts_with("BASH") &&
                variable.find_first_of(std::string_view{"\n\0", 2}) == std::string::npos);
    }
}

void judge(const request::SetRoutes& set) {
    const Network subnet{{Family::v4, {10, 8}}, 24};
    RoutingFacts facts{.table = 100, .device = 9, .own_subnets = {subnet}, .addresses = {{9, {subnet}}}};
    for (const KernelRoute& route : plan_routes(set.routes, facts).routes) {
        require(route.table == main_table || route.table == facts.table);
        require(route.device == 0 || route.device == facts.device);
    }
    facts.chosen_table = 7;
    for (const KernelRoute& route : plan_routes(set.routes, facts).routes) {
        require(route.table == facts.chosen_table || route.destination == subnet);
    }
}

void judge(const request::SetDns& set) {
    DnsSettings settings = set.settings;
    std::erase_if(settings.search_domains, [](const std::string& domain) { return !is_domain_name(domain); });
    const std::string_view original = "nameserver 192.0.2.53\n";
    const std::string edited = add_resolver_block(original, "us", settings);
    require(remove_resolver_blocks(edited, [](const std::string& owner) { return owner == "us"; }) == original);
}

void judge(const request::SetPolicy&) {
    require(false);
}

template <typename Other>
void judge(const Other&) {}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    // A plugin that has given up root is no more trusted.
    if (const auto reply = codec::decode<PluginReply>({data, size}))
        require(codec::encode(*reply) == to_buffer({data, size}));
    static_cast<void>(decode_card_request({data, size}));
    const std::optional<Request> request = decode_request({data, size});
    if (!request) return 0;
    require(encode_request(*request) == to_buffer({data, size}));
    try {
        check_request(*request, policy());
    } catch (const Error&) {
        return 0;
    }
    std::visit([](const auto& allowed) { judge(allowed); }, *request);
    return 0;
}
