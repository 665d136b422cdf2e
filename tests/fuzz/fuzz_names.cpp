// Any DNS query, put to a directory with one client.

#include <cstdlib>

#include "core/server/directory.hpp"

using namespace vpn;

namespace {

Directory make_directory() {
    const auto address = [](std::string_view text) { return InterfaceAddress{Network::parse(text).value()}; };
    Config config;
    config.device.ipv4 = address("10.8.0.1/24");
    config.server.name_domain = "vpn.internal";
    config.server.named_networks = {address("10.8.0.0/24").local, address("fd00:8::/64").local};
    Directory directory{config};
    const ClientInfo alice{.name = "alice", .ipv4 = address("10.8.0.2/24"), .ipv6 = address("fd00:8::1000/64")};
    directory.add(std::make_shared<const ClientInfo>(alice), {});
    return directory;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const Directory directory = make_directory();
    const Bytes query{data, size};
    const std::string label = dns_label(text_of(query));
    if (label.size() > 63 || dns_label(label) != label) std::abort();

    const Directory::Outcome outcome = directory.consult(query, {});
    const auto* answer = std::get_if<Buffer>(&outcome);
    if (answer == nullptr) return 0;
    // A response that fits any datagram, under the query's id.
    if (answer->size() < 12 || answer->size() > 512 || ((*answer)[2] & 0x80) == 0) std::abort();
    if (size >= 2 && load16(answer->data()) != load16(data)) std::abort();
    return 0;
}
