#pragma once

#include "platform/host/policy.hpp"
#include "platform/host/settings.hpp"
#include "platform/process/codec.hpp"

/// How settings and policies travel between processes. A new member needs a place here.
namespace vpn::platform::codec {

constexpr Route::Via last_value(Tag, Route::Via) {
    return Route::Via::gateway;
}
constexpr Hook last_value(Tag, Hook) {
    return Hook::dns_down;
}

// clang-format off
inline auto members(Tag, LinkSettings& v) {
    return std::tie(v.mtu, v.queue_length, v.gso_max_size, v.gso_max_segments, v.mac);
}
inline auto members(Tag, InterfaceAddress& v) { return std::tie(v.local, v.peer); }
inline auto members(Tag, Route& v) { return std::tie(v.destination, v.via, v.gateway, v.metric); }
inline auto members(Tag, Routes& v) {
    return std::tie(v.routes, v.redirect_ipv4, v.redirect_ipv6, v.gateway_ipv4, v.gateway_ipv6, v.block_local,
                    v.block_ipv6, v.servers);
}
inline auto members(Tag, DnsSettings& v) { return std::tie(v.servers, v.search_domains, v.routed_domains); }
inline auto members(Tag, KnownServer& v) { return std::tie(v.name, v.address); }
inline auto members(Tag, Gateway& v) { return std::tie(v.address, v.interface, v.interface_index); }
inline auto members(Tag, SocketRequest& v) {
    return std::tie(v.transport, v.local, v.listen, v.dual_stack, v.count, v.send_buffer, v.receive_buffer,
                    v.for_tunnel);
}
inline auto members(Tag, Script& v) { return std::tie(v.hook, v.arguments, v.environment, v.input_file); }
inline auto members(Tag, ScriptResult& v) { return std::tie(v.success, v.problem, v.output, v.is_fault); }
inline auto members(Tag, Account& v) { return std::tie(v.uid, v.gid); }
inline auto members(Tag, ScriptCommand& v) { return std::tie(v.hook, v.words); }
inline auto members(Tag, Policy& v) {
    return std::tie(v.name, v.working_directory, v.device, v.tap, v.device_name, v.device_node, v.routes, v.dns, v.nat,
                    v.kill_switch, v.ports, v.mark, v.bind_device, v.readable_files, v.readable_folders,
                    v.writable_files, v.unix_sockets, v.scripts, v.script_environment, v.script_account,
                    v.script_time_limit, v.verdict_time_limit, v.temporary_directory);
}
// clang-format on

}  // namespace vpn::platform::codec
