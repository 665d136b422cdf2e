#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "app/engine/loop.hpp"
#include "core/tunnel/messages.hpp"
#include "platform/card/card_process.hpp"

namespace vpn::app {

/// Throws ConfigError if the key is on a card that this build, or these modules, could never reach. Loads none.
void check_card_modules(const Config& config);
/// Null unless the key is on a card.
std::unique_ptr<platform::CardProcess> start_card_process(const Config& config);

/// Carries a Tunnel's requests to the card's process, and the replies back, without holding up the loop.
class CardLine {
public:
    CardLine(asio::io_context& io, platform::CardProcess& process)
        : process_{process}, watch_{io, process.fd(), [this] { return read_reply(); }} {}

    void ask(const effect::UseKey& order, std::function<void(KeyReply)> done);

private:
    struct Asked {
        bool is_ecdsa;
        std::function<void(KeyReply)> done;
    };

    Watch::Next read_reply();

    platform::CardProcess& process_;
    Watch watch_;
    std::deque<Asked> asked_;
};

}  // namespace vpn::app
