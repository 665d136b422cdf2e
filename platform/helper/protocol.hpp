#pragma once

#include <variant>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "platform/host/policy.hpp"
#include "platform/host/settings.hpp"

/// What the main process may ask of the helper. Host documents each request.
namespace vpn::platform {

// clang-format off
namespace request {
struct SetPolicy { Policy policy; };
struct ReloadPolicy {};
struct SwapPolicy {};
struct ShareOutput {};  ///< comes with two descriptors
struct OpenFile { std::string path; };
struct ListFolder { std::string path; };
struct WriteFile { std::string path; std::string content; bool world_readable = false; };
struct RemoveAtExit { std::string path; };
struct OpenSockets { SocketRequest socket; };
struct ListenUnix { std::string path; bool world_writable = false; };
struct OpenDevice { int queues = 1; LinkSettings settings; };
struct ReleaseDevice {};
struct SetLink { LinkSettings settings; };
struct DeviceDrops {};
struct SetAddresses { std::vector<InterfaceAddress> addresses; };
struct SetRoutes { Routes routes; };
struct SetDns { DnsSettings settings; };
struct SetNat { std::vector<Network> networks; };
struct DefaultGateway { Family family = Family::v4; };
struct EngageKillSwitch { std::vector<KnownServer> servers; };
struct LiftKillSwitch {};
struct InheritedServers {};
struct RunScript { std::uint64_t id = 0; Script script; };
struct CancelScript { std::uint64_t id = 0; };
struct RunScriptAndWait { Script script; };
struct SetPartingScripts { std::vector<Script> scripts; };
struct CollectScripts {};
struct Finish {};
}  // namespace request

using Request = std::variant<
    request::SetPolicy, request::ReloadPolicy, request::ShareOutput, request::OpenFile, request::WriteFile,
    request::RemoveAtExit, request::OpenSockets, request::ListenUnix, request::OpenDevice, request::ReleaseDevice,
    request::SetLink, request::DeviceDrops, request::SetAddresses, request::SetRoutes, request::SetDns,
    request::SetNat, request::DefaultGateway, request::EngageKillSwitch, request::LiftKillSwitch,
    request::InheritedServers, request::RunScript, request::RunScriptAndWait, request::SetPartingScripts,
    request::CollectScripts, request::Finish, request::ListFolder, request::SwapPolicy, request::CancelScript>;

struct Refusal { std::string text; ExitCode code = ExitCode::failure; };
struct OpenedDevice { std::string name; int index = 0; };
struct FinishedScript { std::uint64_t id = 0; ScriptResult result; };
struct LoggedLine { log::Level level = log::Level::info; std::string text; };
// clang-format on

using Answer =
    std::variant<std::monostate, Refusal, OpenedDevice, std::uint64_t, std::optional<Gateway>,
                 std::optional<std::vector<KnownServer>>, std::vector<FinishedScript>, std::vector<std::string>>;

struct Reply {
    Answer answer;
    std::uint32_t descriptors = 0;  ///< how many came with it
    std::vector<LoggedLine> log;    ///< the helper has no log of its own
};

Buffer encode_request(const Request& request);
std::optional<Request> decode_request(Bytes bytes);
Buffer encode_reply(const Reply& reply);
std::optional<Reply> decode_reply(Bytes bytes);

}  // namespace vpn::platform
