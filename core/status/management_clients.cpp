// management-client-auth: the >CLIENT notices, and the commands that answer them.

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/status/management.hpp"

namespace vpn {
namespace {

std::string client_notice_text(const ClientNotice& notice) {
    const auto [client, handshake] = notice.about;
    const std::string detail = without_control_characters(notice.detail);
    std::string text = ">CLIENT:";
    switch (notice.kind) {
        case ClientNotice::Kind::address: return text + fmt::format("ADDRESS,{},{}\n", client, detail);
        case ClientNotice::Kind::login:
            text += fmt::format("{},{},{}\n", handshake == 0 ? "CONNECT" : "REAUTH", client, handshake);
            break;
        case ClientNotice::Kind::response:
            text += fmt::format("CR_RESPONSE,{},{},{}\n", client, handshake, detail);
            break;
        case ClientNotice::Kind::established: text += fmt::format("ESTABLISHED,{}\n", client); break;
        case ClientNotice::Kind::departure: text += fmt::format("DISCONNECT,{}\n", client); break;
    }
    // As for a script, the last value of a name counts.
    std::map<std::string_view, std::string_view> variables;
    for (const auto& [name, value] : notice.environment) variables[name] = value;
    for (const auto& [name, value] : variables) {
        text += without_control_characters(fmt::format(">CLIENT:ENV,{}={}", name, value)) + '\n';
    }
    return text + ">CLIENT:ENV,END\n";
}

}  // namespace

void Management::tell_of_client(const ClientNotice& notice, VerdictHandler handler) {
    std::string text = client_notice_text(notice);
    announce(text);
    if (notice.kind == ClientNotice::Kind::departure) logins_.erase(notice.about.client);
    if (notice.kind != ClientNotice::Kind::login) return;
    logins_.insert_or_assign(notice.about.client,
                             OpenLogin{notice.about.handshake, std::move(text), std::move(handler)});
}

void ManagementDialogue::judge_login(std::string_view command, Arguments ids, const ScriptResult& result) {
    auto& logins = management_.logins_;
    const auto client = parse_number<std::uint64_t>(ids[0]);
    const auto login = client ? logins.find(*client) : logins.end();
    if (login == logins.end() || login->second.handshake != parse_number<std::uint32_t>(ids[1])) {
        throw Error{fmt::format("{} command failed", command), "no login with these ids awaits a verdict"};
    }
    const Management::VerdictHandler handler = login->second.handler;
    if (!result.pending) logins.erase(login);
    reply(fmt::format("SUCCESS: {} command succeeded", command));
    handler(result);
}

void ManagementDialogue::client_auth(Arguments arguments) {
    judge_login("client-auth", arguments, {.success = true, .output = command_->takes_block ? arguments.back() : ""});
}

void ManagementDialogue::client_deny(Arguments arguments) {
    judge_login("client-deny", arguments,
                {.problem = "denies it: " + arguments[2], .output = arguments.size() > 3 ? arguments[3] : ""});
}

void ManagementDialogue::client_pending_auth(Arguments arguments) {
    const auto seconds = parse_number<std::uint32_t>(arguments[3]);
    if (!seconds) throw Error{"the time must be a number of seconds", ""};
    if (arguments[2].size() > PendingLogin::max_text_size) {
        throw Error{fmt::format("the text is longer than {} bytes", PendingLogin::max_text_size), "use a shorter URL"};
    }
    judge_login("client-pending-auth", arguments,
                {.pending = PendingLogin{*seconds, "", without_control_characters(arguments[2])}});
}

}  // namespace vpn
