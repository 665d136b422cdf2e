#include "core/tunnel/signer.hpp"

#include <algorithm>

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
    waiting_.push_back(need);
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
    pin_ = std::move(pin);
    ticket_ = desk_.new_ticket();
    if (current_) deadline_ = desk_.now + desk_.config->tls.handshake_window;
    desk_.effects.push(effect::UseKey{ticket_, request_, pin_});
}

void Signer::cancel() {
    ticket_ = 0;
    deadline_ = never;
    awaits_pin_ = false;
    pin_.reset();
    current_.reset();
    request_.reset();
}

void Signer::handle(const input::KeyUsed& used) {
    using Outcome = KeyReply::Outcome;
    if (used.ticket != ticket_) return;
    ticket_ = 0;
    const std::optional<crypto::SecretText> pin = std::exchange(pin_, std::nullopt);
    if (used.reply.outcome == Outcome::wrong_pin) {
        log::warning("the card '{}' has refused the PIN; a few wrong ones lock it", used.reply.text);
        // Some cards check the PIN that opened them again at each signature.
        wrong_pins_.push_back(pin.value_or(desk_.config->tls.settings.passphrase.value_or("")));
    }
    if (used.reply.outcome == Outcome::wrong_pin || used.reply.outcome == Outcome::needs_pin) {
        return ask_pin(used.reply.text);
    }
    if (current_) return finish_signing(used.reply);
    if (!on_prepared_) return start_next();
    if (used.reply.outcome == Outcome::done) return finish_preparing(used.reply);
    // The PIN may have been the cause, so a service manager must not start us again with it.
    throw Error{used.reply.text, "", pin ? ExitCode::auth_failed : ExitCode::failure};
}

void Signer::ask_pin(const std::string& card) {
    awaits_pin_ = true;
    logins_.ask_pin(card, [this, card](crypto::SecretText pin) {
        if (pin.empty() || std::ranges::count(wrong_pins_, pin) > 0) {
            throw Error{fmt::format("the PIN for the card '{}' is {}", card, pin.empty() ? "empty" : "wrong"),
                        "it is not tried again, as that could lock the card", ExitCode::auth_failed};
        }
        // One that comes after its handshake has ended still opens the card for the next.
        if (ticket_ == 0) send(std::move(pin));
    });
}

void Signer::finish_preparing(const KeyReply& reply) {
    if (desk_.config->tls.external_key.value().gives_certificate) {
        desk_.memory.certificate = text_of(reply.data);
        desk_.memory.keys = load_keys(with_certificate(*desk_.config, desk_.memory.certificate));
    }
    std::exchange(on_prepared_, nullptr)();
}

void Signer::finish_signing(KeyReply reply) {
    const peering::NeedSignature need = current_.value();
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
