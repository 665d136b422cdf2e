#include "core/status/management.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "core/status/status_file.hpp"

namespace vpn {
namespace {

constexpr std::string_view hold_notice = ">HOLD:Waiting for hold release:0";

std::string_view management_state_name(TunnelState state) {
    constexpr std::array names{"CONNECTING",   "RESOLVE",   "TCP_CONNECT",  "WAIT",   "AUTH",
                               "AUTH_PENDING", "CONNECTED", "RECONNECTING", "EXITING"};
    static_assert(names.size() == tunnel_states);
    return names.at(static_cast<std::size_t>(state));
}

std::string_view management_log_flag(log::Level level) {
    return std::array{"N", "W", "I", "", "D"}.at(static_cast<std::size_t>(level));
}

bool is_login_realm(PasswordRequest::Realm realm) {
    return realm == PasswordRequest::Realm::auth || realm == PasswordRequest::Realm::http_proxy;
}

std::string first_address_of(const TunnelReport& report, Family family) {
    const auto found = std::ranges::find(report.addresses, family, [](const Network& n) { return n.address.family; });
    return found == report.addresses.end() ? "" : found->address.to_string();
}

/// TIME,STATE,DESCRIPTION,TUN_IP,PEER_IP,PEER_PORT,LOCAL_IP,LOCAL_PORT,TUN_IPV6
std::string management_state_line(const TunnelReport& report) {
    const std::string start = fmt::format("{},{}", report.state_since, management_state_name(report.state));
    if (report.state != TunnelState::connected) {
        return fmt::format("{},{},,,,,", start, report.reason.empty() ? "" : status_field(report.reason));
    }
    const std::string peer = report.peer ? fmt::format("{},{}", report.peer->address, report.peer->port) : ",";
    const std::string ipv6 = first_address_of(report, Family::v6);
    return fmt::format("{},SUCCESS,{},{},,{}{}", start, first_address_of(report, Family::v4), peer,
                       ipv6.empty() ? "" : ",", ipv6);
}

}  // namespace

Management::Management(ControlledProcess& process, const ManagementConfig& config, int status_format)
    : process_{process}, config_{config}, status_format_{status_format}, hold_{config.hold} {}

std::string Management::name_of(const PasswordRequest& request) {
    switch (request.realm) {
        case PasswordRequest::Realm::card: return printable(request.card) + " token";
        case PasswordRequest::Realm::auth: return "Auth";
        case PasswordRequest::Realm::private_key: return "Private Key";
        case PasswordRequest::Realm::challenge: return "Challenge";
        case PasswordRequest::Realm::http_proxy: break;
    }
    return "HTTP Proxy";
}

void Management::state_changed() {
    record("state", management_state_line(process_.report(false)));
}

void Management::logged(log::Level level, std::string_view text) {
    record("log", fmt::format("{},{},{}", process_.unix_now(), management_log_flag(level), printable(text)));
}

void Management::show_info(std::string_view message) {
    announce(">INFOMSG:" + printable(message));
}

void Management::echoed(std::string_view text) {
    record("echo", fmt::format("{},{}", process_.unix_now(), printable(text)));
}

void Management::tick() {
    for (ManagementDialogue* dialogue : dialogues_) dialogue->tick();
}

bool Management::is_attended() const {
    return std::ranges::any_of(dialogues_, &ManagementDialogue::admitted_);
}

void Management::record(std::string_view kind, std::string line) {
    for (ManagementDialogue* dialogue : dialogues_) {
        if (dialogue->followed_.contains(kind)) dialogue->notify(fmt::format(">{}:{}", to_upper(kind), line));
    }
    History& history = histories_.at(kind);
    if (history.lines.size() == history.capacity) history.lines.pop_front();
    history.lines.push_back(std::move(line));
}

void Management::announce(const std::string& notice) {
    for (ManagementDialogue* dialogue : dialogues_) dialogue->notify(notice);
}

std::vector<std::string> Management::open_requests() const {
    std::vector<std::string> notices;
    if (on_release_) notices.emplace_back(hold_notice);
    if (question_) notices.push_back(question_notice());
    // As one text, which a caller's backlog does not count.
    std::string logins;
    for (const auto& [client, login] : logins_) logins += login.notice;
    if (!logins.empty()) notices.push_back(std::move(logins));
    if (dial_question_) notices.push_back(notice_of(*dial_question_));
    return notices;
}

void Management::hold(std::function<void()> proceed) {
    if (!hold_) return proceed();
    on_release_ = std::move(proceed);
    announce(std::string{hold_notice});
}

void Management::front_end_left() {
    if (config_.forget_on_leave) process_.forget_passwords();
    if (config_.connects) {
        if (process_.report(false).state == TunnelState::stopping) return;
        log::info("the management client has hung up");
        process_.signal(Signal::abandon);
    } else if (config_.restart_on_leave) {
        process_.signal(Signal::usr1);
        // The pair is meant to keep the tunnel down until a front end returns, and only a restart is held.
        if (hold_) process_.signal(Signal::hup);
    }
}

void Management::ask_password(PasswordRequest request, PasswordHandler handler) {
    question_ = Question{std::move(request), std::move(handler)};
    if (!is_login_realm(question_->request.realm)) question_->username = "";
    announce(question_notice());
}

std::string Management::question_notice() const {
    const PasswordRequest& request = question_.value().request;
    if (request.realm == PasswordRequest::Realm::challenge) {
        return fmt::format(">INFOMSG:CR_TEXT:{}R:{}", request.echo_challenge ? "E," : "",
                           printable(request.static_challenge));
    }
    std::string notice = fmt::format(">PASSWORD:Need '{}' {}", name_of(request),
                                     is_login_realm(request.realm) ? "username/password" : "password");
    if (!request.static_challenge.empty()) {
        notice += fmt::format(" SC:{:d},{}", request.echo_challenge, printable(request.static_challenge));
    }
    return notice;
}

void Management::deliver_answer_if_complete() {
    if (!question_ || !question_->username || !question_->password) return;
    const Question answered = std::exchange(question_, std::nullopt).value();  // the handler may ask the next
    answered.handler(answered.username.value(), answered.password.value());
}

void Management::password_rejected(PasswordRequest::Realm realm, std::string_view challenge, const std::string& card) {
    announce(fmt::format(">PASSWORD:Verification Failed: '{}'{}", name_of({.realm = realm, .card = card}),
                         challenge.empty() ? "" : fmt::format(" ['{}']", printable(challenge))));
}

}  // namespace vpn
