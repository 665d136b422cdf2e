// Admission's questions about who a client is, and what it tells the management interface.

#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/tunnel/admission.hpp"

namespace vpn {
namespace {

constexpr std::size_t longest_refusal_text = 512;

std::string verdict_lane(const ClientInfo& client) {
    return fmt::format("verdict {}", client.id);
}

/// Of its own, since the verdict waits for it.
std::string response_lane(const ClientInfo& client) {
    return fmt::format("response {}", client.id);
}

void describe_token(Environment& out, const Tokens::Judgement& token) {
    constexpr std::array states{"Initial", "Authenticated", "Expired", "Invalid"};
    out.emplace_back("session_state", fmt::format("{}{}", states.at(static_cast<std::size_t>(token.state)),
                                                  token.is_nameless ? "EmptyUser" : ""));
}

}  // namespace

void Admission::on(const server::CheckClientKey& question) {
    const ClientId id = question.client->id;
    const Script script{.hook = Hook::client_key_verify,
                        .environment = {{"metadata_type", std::to_string(question.metadata.at(0))}},
                        .input_file = std::string{text_of(Bytes{question.metadata}.subspan(1))}};
    scripts_.run(verdict_lane(*question.client), {script}, [this, id](const ScriptResult& result) {
        server_.answer_key(id, result.success ? std::nullopt : std::optional{refusal_by(result)}, desk_.now);
    });
}

void Admission::on(const server::CheckIdentity& question) {
    const ClientInfo& client = *question.client;
    const bool by_password = question.password.has_value();
    // The code comes last, so that nobody who lacks the password can use up a user's tries.
    const auto conclude = [this, question, by_password, sent = desk_.unix_now()](const ScriptResult& result) {
        if (result.success && !result.pending && !spend_code(question, sent)) return;
        take_verdict(*question.client, result, by_password);
    };
    if (!by_password && !has(Hook::tls_verify) && !has(Hook::tls_final)) return conclude({.success = true});
    Script script = script_for(Hook::tls_final, client);
    std::vector<Script> checks;
    if (has(Hook::tls_verify)) checks = certificate_checks(script, client.identity);
    if (question.password) {
        Script& login = checks.emplace_back(script);
        login.hook = Hook::user_pass_verify;
        login.environment.emplace_back("username", client.user);
        login.environment.emplace_back("password", *question.password);
        login.environment.emplace_back("n_clients", std::to_string(server_.client_count()));
        login.input_file = fmt::format("{}\n{}\n", client.user, std::string_view{*question.password});
        if (question.token) describe_token(login.environment, *question.token);
        if (desk_.config->scripts.management_judges) known_to_management_.insert(client.id);
    }
    checks.push_back(std::move(script));
    scripts_.run(verdict_lane(client), checks, [this, conclude, who = question.client](const ScriptResult& result) {
        if (!result.success || scripts_.is_idle(response_lane(*who))) return conclude(result);
        held_consents_[who->id] = [conclude, result] { conclude(result); };
    });
}

bool Admission::spend_code(const server::CheckIdentity& question, UnixTime sent) {
    if (!question.code) return true;
    if (const auto refusal = codes_.check(question.client->totp.value(), *question.code, sent, desk_.now)) {
        server_.refuse(question.client->id, *refusal, desk_.now);
        return false;
    }
    desk_.apply({request::WriteFile{used_codes_path(), codes_.save(desk_.unix_now())}},
                [](const input::HostDone& done) {
                    if (!done.error) return;
                    log::limited(log::Level::warning, "a restart would let this one-time code work again: {}",
                                 done.error->what());
                });
    return true;
}

std::string Admission::used_codes_path() const {
    return fmt::format("{}/{}", desk_.config->server.client_config_dir, used_codes_file);
}

void Admission::take_verdict(const ClientInfo& client, const ScriptResult& verdict, bool by_password) {
    if (verdict.pending) return server_.answer_pending(client.id, *verdict.pending, desk_.now);
    if (verdict.success) {
        // Only management gives directives, and only those of a first handshake count.
        const bool are_wanted = client.handshake == 0 && known_to_management_.contains(client.id);
        if (are_wanted && !trim(verdict.output).empty()) {
            login_outputs_[client.id] = verdict.output;
            server_.note_login_directives(client.id, desk_.now);
        }
        return server_.answer_identity(client.id, std::nullopt, desk_.now);
    }
    Refusal refusal = refusal_by(verdict);
    if (by_password) refusal.reason.insert(0, fmt::format("user '{}' is refused: ", client.user));
    refusal.for_client = trim(cut(verdict.output, '\n').first).substr(0, longest_refusal_text);
    server_.answer_identity(client.id, refusal, desk_.now);
}

void Admission::on(const server::Responded& news) {
    Script script = script_for(Hook::challenge_response, *news.client);
    tell_management(ClientNotice::Kind::response, script, std::string{news.response});
    script.environment.emplace_back("crresponse", news.response);
    script.input_file = fmt::format("{}\n", without_control_characters(std::string{news.response}));
    scripts_.run(response_lane(*news.client), {script}, [this, who = news.client](const ScriptResult& result) {
        if (!result.success) take_verdict(*who, result, true);
        if (!scripts_.is_idle(response_lane(*who))) return;
        if (const auto consent = held_consents_.extract(who->id); consent && result.success) consent.mapped()();
    });
}

void Admission::on(const server::Gone& news) {
    const ClientInfo& client = *news.client;
    // Otherwise whoever logs in and leaves, again and again, would queue scripts ahead of everybody else's.
    scripts_.abandon(verdict_lane(client));
    scripts_.abandon(response_lane(client));
    login_outputs_.erase(client.id);
    if (known_to_management_.erase(client.id) > 0) {
        tell_management(ClientNotice::Kind::departure, script_for(Hook::user_pass_verify, client));
    }
    scripts_.let_go(client.id);
}

void Admission::tell_management(ClientNotice::Kind kind, const Script& script, std::string detail) {
    if (!desk_.config->scripts.management_judges) return;
    ClientNotice notice = client_notice(kind, script, *desk_.config);
    notice.environment.emplace_back("n_clients", std::to_string(server_.client_count()));
    notice.detail = std::move(detail);
    desk_.effects.push(effect::TellManagement{std::move(notice)});
}

void Admission::tell_of_address(const ClientInfo& client, const Network& route) {
    if (!desk_.config->scripts.management_judges) return;
    std::string address = route.address.to_string();
    if (route.prefix != route.address.bits()) {
        address += route.address.is_v4() ? fmt::format("/{}", IpAddress::netmask(Family::v4, route.prefix))
                                         : fmt::format("/{}", route.prefix);
    }
    tell_management(ClientNotice::Kind::address, {.about = ClientHandshake{client.id}},
                    fmt::format("{},{:d}", address, client.is_own_address(route)));
}

}  // namespace vpn
