#pragma once

#include <deque>

#include "core/tunnel/login.hpp"

namespace vpn {

/// The one way to a key that cannot be read, whether a card or a front end holds it.
///   a handshake's job -> the queue -> UseKey -> (needs a PIN -> Logins -> UseKey) -> KeyUsed -> the handshake goes on
/// One request is out at a time, for at most `hand-window`. A typed PIN is not kept: the card stays open instead.
/// No PIN that the card has refused or failed on is sent to it again, since a few of those lock it.
/// The lack of a PIN ends a start, but later only a handshake: anybody can make a server need it.
class Signer {
public:
    /// `wake` lets the session that asked go on.
    Signer(Desk& desk, Logins& logins, std::function<void(std::uint64_t session)> wake)
        : desk_{desk}, logins_{logins}, wake_{std::move(wake)} {}

    /// Calls `then` once the card is open and the keys have their certificate; at once if there is nothing to do.
    void prepare(std::function<void()> then);
    void add(const peering::NeedSignature& need);
    void cancel();
    /// Makes a card want its PIN again.
    void log_out();

    void handle(const input::KeyUsed& used);
    void handle_timeout();
    [[nodiscard]] Instant next_timeout() const { return deadline_; }

private:
    void start_next();
    void send(std::optional<crypto::SecretText> pin = std::nullopt);
    void note_verdict(const input::KeyUsed& used);
    void ask_pin(const std::string& card);
    void do_without_pin(const Error& error);
    void finish_preparing(const KeyReply& reply);
    void finish_signing(KeyReply reply);

    Desk& desk_;
    Logins& logins_;
    std::function<void(std::uint64_t)> wake_;

    std::function<void()> on_prepared_;
    std::deque<peering::NeedSignature> waiting_;
    std::optional<peering::NeedSignature> current_;
    std::optional<SignatureRequest> request_;  ///< that one's, as its handshake may end first
    Ticket ticket_ = 0;                        ///< of the request that is out, if one is
    Instant deadline_ = never;
    bool awaits_pin_ = false;
};

}  // namespace vpn
