// A journal that a killed tunnel, a full disk or a forger has left. Nothing is undone: the changes that a repair would
// undo are compared with what a tunnel can have changed.

#include <filesystem>

#include "platform/host/journal.hpp"
#include "tests/fuzz/harness.hpp"

namespace {

using namespace vpn;
using namespace vpn::platform;
using test::require;

constexpr const char* folder = "/run/vpn/net1";

/// As the kernel would read it.
std::string place_of(const std::string& path) {
    return std::filesystem::path{path.substr(0, path.find('\0'))}.lexically_normal();
}

void judge(const LinkState& link) {
    require(link.index != loopback_index);
}

void judge(const LinkAddress& link) {
    require(link.device != loopback_index && link.address.local.prefix <= link.address.local.address.bits());
}

void judge(const KernelRoute& route) {
    require(route.destination.prefix <= route.destination.address.bits() && route.kind <= KernelRoute::Kind::next_rule);
}

void judge(const HeldSetting& setting) {
    require(place_of(setting.path).starts_with("/proc/sys/net/"));
    require(!setting.original.empty() && setting.original.find_first_not_of("-0123456789") == std::string::npos);
}

void judge(const DnsEntry& entry) {
    require(place_of(entry.file) == "/etc/resolv.conf" || place_of(entry.file) == "/run/vpn/net1/resolv.conf");
    require(entry.device.find('/') == std::string::npos);  // resolvconf makes a file's name of it
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const Buffer content = to_buffer({data, size});
    const JournalFile file = JournalFile::decode(content);
    // It is taken whole or not at all.
    require(file.encode() == content || file.encode() == JournalFile{}.encode());
    require(file.changes.empty() || JournalFile::decode({data, size - 1}).changes.empty());
    for (const Change& change : file.changes) {
        if (is_tunnel_change(change, folder)) std::visit([](const auto& kind) { judge(kind); }, change);
    }
    return 0;
}
