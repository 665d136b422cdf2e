#include "core/proxy/proxy_handshake.hpp"

namespace vpn {
namespace {

constexpr std::size_t max_proxy_reply = 16384;

}  // namespace

void ProxyHandshake::receive(Bytes bytes) {
    if (state_ != State::waiting) return;
    Writer{input_}.bytes(bytes);
    while (state_ == State::waiting) {
        const std::size_t used = handle_reply(Bytes{input_}.first(std::min(input_.size(), max_proxy_reply)));
        if (used == 0) break;
        input_.erase(input_.begin(), input_.begin() + static_cast<std::ptrdiff_t>(used));
    }
    if (state_ == State::waiting && input_.size() >= max_proxy_reply) finish(State::failed, "its reply never ends");
}

void ProxyHandshake::finish(State state, std::string problem) {
    state_ = state;
    problem_ = std::move(problem);
}

}  // namespace vpn
