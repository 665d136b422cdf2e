#include "app/cli/actions.hpp"
#include "app/tunnel/setup.hpp"
#include "platform/io/tun.hpp"
#include "platform/process/account.hpp"

namespace vpn::app {
namespace {

platform::TunRequest persistent_request(const DeviceConfig& device) {
    if (device.type == DeviceType::null)
        throw ConfigError{"--dev", "null is no real device", "name a tun or tap device"};
    const bool tap = device.type == DeviceType::tap;
    const std::string first_free = tap ? "tap" : "tun";
    return {.name = device.name.empty() ? first_free : device.name, .tap = tap, .node = device.node};
}

}  // namespace

void make_device(const std::vector<std::string>& arguments) {
    const Config config = load_device_config(arguments, local_files());
    const platform::Account account = platform::find_account(config.process.user, config.process.group);
    platform::PersistentTunSettings settings{.mac_address = config.device.mac_address};
    if (!config.process.user.empty()) settings.owner = account.uid;
    if (!config.process.group.empty()) settings.group = account.gid;
    print(platform::make_persistent_tun(persistent_request(config.device), settings) + '\n');
}

void remove_device(const std::vector<std::string>& arguments) {
    const Config config = load_device_config(arguments, local_files());
    if (config.device.name.empty()) throw ConfigError{"--rmtun", "no device is named", "add --dev tun0, or its like"};
    platform::remove_persistent_tun(persistent_request(config.device));
}

}  // namespace vpn::app
