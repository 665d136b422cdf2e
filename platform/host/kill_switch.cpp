#include "platform/host/kill_switch.hpp"

#include <thread>

#include "core/base/format.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/helper/protocol.hpp"
#include "platform/host/leftovers.hpp"
#include "platform/host/route_keeper.hpp"
#include "platform/runtime_directory.hpp"

namespace vpn::platform {
namespace {

constexpr std::string_view kill_switch_prefix = "vpn-kill-switch-";

std::string kill_switch_table(const std::string& tunnel) {
    return std::string{kill_switch_prefix} + tunnel;
}

std::string kill_switch_note(const std::string& tunnel) {
    return runtime_directory() + "/" + kill_switch_table(tunnel);
}

std::string kill_switch_lock(const std::string& tunnel) {
    return kill_switch_note(tunnel) + "~lock";  // no tunnel's name has a tilde
}

}  // namespace

KillSwitch::KillSwitch(std::string tunnel, KeptTables& tables) : tunnel_{std::move(tunnel)}, tables_{tables} {
    // The helper of a tunnel that has just been killed needs a moment to notice.
    const Instant deadline = now() + 1s;
    while (!(lock_ = try_lock_file(kill_switch_lock(tunnel_)))) {
        if (now() >= deadline) {
            throw Error{fmt::format("a tunnel named {} is running with a kill switch already", tunnel_),
                        fmt::format("stop it with 'vpn down {}', or give this one another --name", tunnel_)};
        }
        std::this_thread::sleep_for(10ms);
    }
}

KillSwitch::~KillSwitch() {
    tables_.release(kill_switch_table(tunnel_));
    ::unlink(kill_switch_lock(tunnel_).c_str());
}

void KillSwitch::engage(const std::vector<std::uint32_t>& marks, const std::vector<KnownServer>& servers) {
    replace_file(kill_switch_note(tunnel_), text_of(codec::encode(servers)), private_file, Durability::cached);
    const int translator = find_translator().value_or(LinkReport{}).state.index;
    if (const int error = tables_.put(kill_switch_table(tunnel_), kill_switch_chains(marks, translator))) {
        throw os_error("engage the kill switch", error, "it needs a kernel with nftables, and root");
    }
}

std::optional<std::vector<KnownServer>> kill_switch_servers(const std::string& tunnel) {
    // The note comes first, since asking nftables anything loads its modules.
    const auto note = find_runtime_directory() ? try_read_file(kill_switch_note(tunnel)) : std::nullopt;
    if (!note) return std::nullopt;
    const std::vector<std::string> tables = nft::list_tables();
    if (std::find(tables.begin(), tables.end(), kill_switch_table(tunnel)) == tables.end()) return std::nullopt;
    return codec::decode<std::vector<KnownServer>>(bytes_of(*note));
}

std::vector<std::string> engaged_kill_switches() {
    std::vector<std::string> tunnels;
    for (const std::string& table : nft::list_tables()) {
        if (table.starts_with(kill_switch_prefix)) tunnels.push_back(table.substr(kill_switch_prefix.size()));
    }
    return tunnels;
}

bool lift_kill_switch(const std::string& tunnel) {
    const int error = nft::delete_table(kill_switch_table(tunnel));
    if (error == EPERM) throw os_error("lift the kill switch", error, "run with sudo");
    if (error == 0) remove_file(kill_switch_note(tunnel));
    return error == 0;
}

}  // namespace vpn::platform
