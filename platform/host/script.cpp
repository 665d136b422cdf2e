#include "platform/host/script.hpp"

#include <array>

namespace vpn::platform {

std::string_view script_type(Hook hook) {
    static constexpr std::array<std::string_view, 12> names{"up",
                                                            "down",
                                                            "route-up",
                                                            "route-pre-down",
                                                            "ipchange",
                                                            "tls-verify",
                                                            "user-pass-verify",
                                                            "client-connect",
                                                            "client-disconnect",
                                                            "learn-address",
                                                            "dns-up",
                                                            "dns-down"};
    return names.at(static_cast<std::size_t>(hook));
}

std::size_t script_size(const Script& script) {
    std::size_t size = sizeof script + (script.input_file ? script.input_file->size() : 0);
    for (const std::string& argument : script.arguments) size += sizeof(std::string) + argument.size();
    for (const auto& [name, value] : script.environment) size += 2 * sizeof(std::string) + name.size() + value.size();
    return size;
}

}  // namespace vpn::platform
