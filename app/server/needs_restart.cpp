#include "app/server/needs_restart.hpp"

namespace vpn::app {

std::optional<std::string_view> needs_restart(const Config& running, const Config& wanted) {
    const auto differ = [&](const auto& fields) { return fields(running) != fields(wanted); };
    if (differ([](const Config& c) { return std::tie(c.mode, c.role); })) return "the mode";
    if (differ([](const Config& c) { return std::tie(c.listeners, c.socket); })) {
        return "local, port, proto, mark or bind-dev";
    }
    if (differ([](const Config& c) {
            const DeviceConfig& device = c.device;
            return std::tie(device.type, device.name, device.node, device.mac_address, device.queue_length,
                            device.set_addresses, c.link.tun_mtu, c.process.offloads);
        })) {
        return "the device, its MTU or its offloads";
    }
    if (differ([](const Config& c) {
            return std::tie(c.device.topology, c.device.ipv4, c.device.ipv6, c.server.ipv4_pool, c.server.ipv6_pool);
        })) {
        return "the tunnel's addresses";
    }
    if (running.server.pool_file != wanted.server.pool_file) return "ifconfig-pool-persist";
    if (differ([](const Config& c) {
            const ProcessConfig& process = c.process;
            return std::tie(process.threads, process.moderation, process.user, process.group, process.chroot,
                            process.name, process.pid_file);
        })) {
        return "threads, no-moderation, user, group, chroot, name or writepid";
    }
    if (running.routing.kill_switch != wanted.routing.kill_switch) return "kill-switch";
    if (differ([](const Config& c) {
            return std::tie(c.process.status_file, c.process.status_version, c.process.metrics, c.management,
                            c.log.file, c.log.syslog);
        })) {
        return "status, metrics, management, log or syslog";
    }
    return std::nullopt;
}

}  // namespace vpn::app
