#pragma once

#include <sys/types.h>

#include "platform/card/pkcs11.hpp"
#include "platform/process/pipe.hpp"

namespace vpn::platform {

/// Keeps a card's module out of the tunnel's process, with the rights that the tunnel was started with.
///   tunnel -> vpn-card, which runs none of the module's code -> vpn-pkcs11, which has the CardKey
/// The one in the middle answers each request, in order and within `patience`: it kills a module that hangs, and
/// starts another after a crash, as the sandboxed tunnel could not. The settings are fixed here, so a request can name
/// no other module or key.
class CardProcess {
public:
    /// Forks, so call it before any thread exists.
    CardProcess(const CardSettings& settings, Duration patience);
    ~CardProcess();

    /// Both throw an Error if the process has gone.
    void send(const CardRequest& request);
    /// Nothing unless a reply has come.
    std::optional<CardReply> receive();
    [[nodiscard]] int fd() const { return ends_.first.fd(); }

private:
    std::pair<Pipe, Pipe> ends_ = Pipe::make_pair();
    pid_t process_;
};

/// Nothing unless the bytes are exactly one request.
std::optional<CardRequest> decode_card_request(Bytes bytes);

}  // namespace vpn::platform
