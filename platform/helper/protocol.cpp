#include "platform/helper/protocol.hpp"

#include "platform/host/settings_codec.hpp"

namespace vpn::platform {
namespace codec {

// clang-format off
constexpr ExitCode last_value(Tag, ExitCode) { return ExitCode::no_privilege; }
constexpr log::Level last_value(Tag, log::Level) { return log::Level::debug; }

inline auto members(Tag, request::SetPolicy& v) { return std::tie(v.policy); }
inline auto members(Tag, request::OpenFile& v) { return std::tie(v.path); }
inline auto members(Tag, request::ListFolder& v) { return std::tie(v.path); }
inline auto members(Tag, request::WriteFile& v) { return std::tie(v.path, v.content, v.world_readable); }
inline auto members(Tag, request::RemoveAtExit& v) { return std::tie(v.path); }
inline auto members(Tag, request::OpenSockets& v) { return std::tie(v.socket); }
inline auto members(Tag, request::ListenUnix& v) { return std::tie(v.path, v.world_writable); }
inline auto members(Tag, request::OpenDevice& v) { return std::tie(v.queues, v.settings); }
inline auto members(Tag, request::SetLink& v) { return std::tie(v.settings); }
inline auto members(Tag, request::SetAddresses& v) { return std::tie(v.addresses); }
inline auto members(Tag, request::SetRoutes& v) { return std::tie(v.routes); }
inline auto members(Tag, request::SetDns& v) { return std::tie(v.settings); }
inline auto members(Tag, request::SetNat& v) { return std::tie(v.networks); }
inline auto members(Tag, request::DefaultGateway& v) { return std::tie(v.family); }
inline auto members(Tag, request::EngageKillSwitch& v) { return std::tie(v.servers); }
inline auto members(Tag, request::RunScript& v) { return std::tie(v.id, v.script); }
inline auto members(Tag, request::CancelScript& v) { return std::tie(v.id); }
inline auto members(Tag, request::RunScriptAndWait& v) { return std::tie(v.script); }
inline auto members(Tag, request::SetPartingScripts& v) { return std::tie(v.scripts); }

inline auto members(Tag, Refusal& v) { return std::tie(v.text, v.code); }
inline auto members(Tag, OpenedDevice& v) { return std::tie(v.name, v.index); }
inline auto members(Tag, FinishedScript& v) { return std::tie(v.id, v.result); }
inline auto members(Tag, LoggedLine& v) { return std::tie(v.level, v.text); }
inline auto members(Tag, Reply& v) { return std::tie(v.answer, v.descriptors, v.log); }
// clang-format on

}  // namespace codec

Buffer encode_request(const Request& request) {
    return codec::encode(request);
}

std::optional<Request> decode_request(Bytes bytes) {
    return codec::decode<Request>(bytes);
}

Buffer encode_reply(const Reply& reply) {
    return codec::encode(reply);
}

std::optional<Reply> decode_reply(Bytes bytes) {
    return codec::decode<Reply>(bytes);
}

}  // namespace vpn::platform
