// How a front end chooses where to dial: >REMOTE and >PROXY, and the commands that go with them.

#include <algorithm>
#include <tuple>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/config/syntax/directive.hpp"
#include "core/status/management.hpp"

namespace vpn {
namespace {

/// "vpn.example.com,443,tcp4-client"
std::string management_remote_fields(const ConnectionConfig& remote) {
    const std::string_view family = !remote.family ? "" : *remote.family == Family::v4 ? "4" : "6";
    const bool is_udp = remote.transport == Transport::udp;
    return fmt::format("{},{},{}{}{}", remote.host, remote.port, is_udp ? "udp" : "tcp", family,
                       is_udp ? "" : "-client");
}

/// Read as the directives' are, since the host goes into a proxy's request and into notices.
std::pair<std::string, std::uint16_t> management_host_and_port(const std::string& host, const std::string& port) {
    const Directive line{.name = "HOST PORT", .args = {host, port}, .origin = "the answer"};
    return {line.host(0), line.port(1)};
}

std::size_t management_count(std::string_view word, std::size_t least) {
    const std::optional<std::uint32_t> count = parse_number<std::uint32_t>(word);
    if (!count || *count < least) throw Error{fmt::format("a number from {} up is expected", least), ""};
    return *count;
}

}  // namespace

void Management::ask_where_to_dial(std::optional<DialQuestion> question) {
    dial_question_ = std::move(question);
    if (dial_question_) announce(notice_of(*dial_question_));
}

std::string Management::notice_of(const DialQuestion& question) {
    const ConnectionConfig& remote = question.remote;
    if (question.about == DialQuestion::About::remote) return ">REMOTE:" + management_remote_fields(remote);
    return fmt::format(">PROXY:{},{},{}", question.entry + 1, remote.transport == Transport::udp ? "UDP" : "TCP",
                       remote.host);
}

ConnectionConfig ManagementDialogue::remote_in_question(DialQuestion::About about) const {
    const std::optional<DialQuestion>& question = management_.dial_question_;
    if (question && question->about == about) return question->remote;
    const std::string_view what = about == DialQuestion::About::remote ? "remote" : "proxy";
    throw Error{fmt::format("no >{} is waiting for an answer", to_upper(what)),
                fmt::format("it comes before each attempt, with management-query-{}", what)};
}

void ManagementDialogue::answer_dial(const DialAnswer& answer) {
    management_.dial_question_.reset();
    reply(fmt::format("SUCCESS: {} command succeeded", command_->name));
    process_.answer(answer);  // which may ask the next question
}

void ManagementDialogue::remote(Arguments arguments) {
    DialAnswer answer{remote_in_question(DialQuestion::About::remote)};
    if (arguments[0] == "MOD" && arguments.size() == 3) {
        std::tie(answer.remote.host, answer.remote.port) = management_host_and_port(arguments[1], arguments[2]);
    } else if (arguments[0] == "SKIP" && arguments.size() <= 2) {
        answer.skip = arguments.size() == 2 ? management_count(arguments[1], 1) : 1;
    } else if (arguments[0] != "ACCEPT" || arguments.size() > 1) {
        throw Error{"remote command failed", "say ACCEPT, MOD HOST PORT or SKIP [COUNT]"};
    }
    answer_dial(answer);
}

void ManagementDialogue::proxy(Arguments arguments) {
    DialAnswer answer{remote_in_question(DialQuestion::About::proxy)};
    answer.remote.proxy.reset();
    if (arguments[0] == "NONE" && arguments.size() == 1) return answer_dial(answer);

    const bool is_http = arguments[0] == "HTTP";
    const bool no_cleartext = is_http && arguments.back() == "nct";
    if ((!is_http && arguments[0] != "SOCKS") || arguments.size() != (no_cleartext ? 4 : 3)) {
        throw Error{"proxy command failed", "say NONE, HTTP HOST PORT [nct] or SOCKS HOST PORT"};
    }
    if (is_http && answer.remote.transport != Transport::tcp) {
        throw Error{"an HTTP proxy carries only TCP", "say NONE or SOCKS HOST PORT for this remote"};
    }
    ProxyConfig proxy{.kind = is_http ? ProxyConfig::Kind::http : ProxyConfig::Kind::socks5,
                      .auth = no_cleartext ? ProxyConfig::Auth::on_demand_no_cleartext : ProxyConfig::Auth::on_demand};
    std::tie(proxy.host, proxy.port) = management_host_and_port(arguments[1], arguments[2]);
    answer.remote.proxy = std::move(proxy);
    answer_dial(answer);
}

void ManagementDialogue::remote_entry_count(Arguments /*arguments*/) {
    reply(fmt::format("{}\nEND", process_.remotes().size()));
}

void ManagementDialogue::remote_entry_get(Arguments arguments) {
    const std::span<const ConnectionConfig> remotes = process_.remotes();
    const bool all = arguments[0] == "all";
    const std::size_t first = all ? 0 : management_count(arguments[0], 0);
    const std::size_t end = all ? remotes.size() : arguments.size() > 1 ? management_count(arguments[1], 0) : first + 1;
    std::string text;
    for (std::size_t index = first; index < std::min(end, remotes.size()); ++index) {
        text += fmt::format("{},{},enabled\n", index, management_remote_fields(remotes[index]));
    }
    reply(text + "END");
}

}  // namespace vpn
