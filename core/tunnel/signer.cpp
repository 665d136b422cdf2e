#include "core/tunnel/signer.hpp"

#include <algorithm>
#include <utility>

#include "core/base/log.hpp"
#include "crypto/tls/signature_job.hpp"

namespace vpn {

void Signer::prepare(std::function<void()> then) {
    const std::optional<ExternalKeyConfig>& key = desk_.config->tls.external_key;
    if (!key || desk_.memory.has_run || (key->front_end && !key->gives_certificate)) return then();
    on_prepared_ = std::move(then);
    send();
}

void Signer::add(const peering::NeedSignature& need) {
    std::erase_if(waiting_, [](const peering::NeedSignature& each) { return each.job.expired(); });
    // Strangers must not cost those who are connected their sessions.
    const auto first_stranger = std::ranges::find(waiting_, false, &peering::NeedSignature::is_rekey);
    waiting_.insert(need.is_rekey ? first_stranger : waiting_.end(), need);
    start_next();
}

void Signer::start_next() {
    for (; !current_ && ticket_ == 0 && !waiting_.empty(); waiting_.pop_front()) {
        const auto job = waiting_.front().job.lock();
        if (!job) continue;
        current_ = waiting_.front();
        request_ = job->request;
        send();
    }
}

void Signer::send(std::optional<crypto::SecretText> pin) {
    awaits_pin_ = false;
    ticket_ = desk_.new_ticket();
    if (pin) {
        desk_.memory.last_pin = pin;
        desk_.memory.pin_ticket = ticket_;
    }
    if (current_) deadline_ = desk_.now + desk_.config->tls.handshake_window;
    desk_.effects.push(effect::UseKey{ticket_, request_, std::move(pin)});
}

void Signer::cancel() {
    ticket_ = 0;
    deadline_ = never;
    awaits_pin_ = false;
    current_.reset();
    request_.reset();
}

void Signer::log_out() {
    const std::optional<ExternalKeyConfig>& key = desk_.config->tls.external_key;
    if (key && !key->front_end) desk_.effects.push(effect::UseKey{.ticket = desk_.new_ticket(), .logs_out = true});
}

/// Also of a request that has been given up, or was an earlier Tunnel's.
void Signer::note_verdict(const input::KeyUsed& used) {
    Memory& memory = desk_.memory;
    const bool is_wrong = used.reply.outcome == KeyReply::Outcome::wrong_pin;
    if (is_wrong) {
        log::warning("the card '{}' has refused the PIN; a few wrong ones lock it", used.reply.text);
        desk_.effects.push(effect::Rejected{.realm = PasswordRequest::Realm::card, .card = used.reply.text});
    }
    if (!memory.last_pin) return;
    if (is_wrong || used.reply.outcome == KeyReply::Outcome::login_failed) {
        memory.wrong_pins.push_back(*std::exchange(memory.last_pin, std::nullopt));
    }
    // One from a file stays, as some cards check the PIN that opened them again at each signature.
    if (!memory.last_pin || used.ticket != memory.pin_ticket || desk_.config->tls.settings.passphrase) return;
    crypto::wipe(memory.last_pin->data(), memory.last_pin->size());  // so short a text is not on the heap
    memory.last_pin.reset();
}

void Signer::handle(const input::KeyUsed& used) {
    using Outcome = KeyReply::Outcome;
    note_verdict(used);
    if (used.ticket != ticket_) return;
    ticket_ = 0;
    if (used.reply.outcome == Outcome::wrong_pin || used.reply.outcome == Outcome::needs_pin) {
        return ask_pin(used.reply.text);
    }
    if (current_) return finish_signing(used.reply);
    if (!on_prepared_) return start_next();
    if (used.reply.outcome == Outcome::done) return finish_preparing(used.reply);
    // The PIN may have been the cause, so a service manager must not start us again with it.
    const bool had_pin = used.ticket == desk_.memory.pin_ticket;
    throw Error{used.reply.text, "", had_pin ? ExitCode::auth_failed : ExitCode::failure};
}

void Signer::ask_pin(const std::string& card) try {
    awaits_pin_ = true;
    logins_.ask_pin(card, [this, card](crypto::SecretText pin) {
        if (ticket_ != 0) return;
        // One that comes after its handshake has ended still opens the card for the next.
        if (!pin.empty() && std::ranges::count(desk_.memory.wrong_pins, pin) == 0) return send(std::move(pin));
        desk_.effects.push(effect::Rejected{.realm = PasswordRequest::Realm::card, .card = card});
        do_without_pin(
            {fmt::format("the PIN for the card '{}' {}", card, pin.empty() ? "is empty" : "has failed before"),
             "this process will not try it, as that could lock the card", ExitCode::auth_failed});
    });
} catch (const Error& error) {
    do_without_pin(error);
}

void Signer::do_without_pin(const Error& error) {
    if (on_prepared_) throw Error{error};
    finish_signing({.text = error.what()});
}

void Signer::finish_preparing(const KeyReply& reply) {
    if (desk_.config->tls.external_key.value().gives_certificate) {
        desk_.memory.certificate = text_of(reply.data);
        desk_.memory.keys = load_keys(with_certificate(*desk_.config, desk_.memory.certificate));
    }
    std::exchange(on_prepared_, nullptr)();
}

void Signer::finish_signing(KeyReply reply) {
    const peering::NeedSignature need = current_.value_or(peering::NeedSignature{});
    cancel();
    if (const auto job = need.job.lock()) {
        job->reply = std::move(reply);
        wake_(need.session);
    } else if (reply.outcome != KeyReply::Outcome::done) {
        log::limited(log::Level::warning, "cannot sign the handshake: {}", reply.text);
    }
    start_next();
}

void Signer::handle_timeout() {
    if (!desk_.is_due(deadline_)) return;
    const char* missing = awaits_pin_ ? "PIN" : "signature";
    const std::int64_t limit = desk_.config->tls.handshake_window.count();
    finish_signing({.text = fmt::format("no {} was given within {} s (hand-window)", missing, limit)});
}

}  // namespace vpn
