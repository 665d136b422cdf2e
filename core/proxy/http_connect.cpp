#include "core/proxy/http_connect.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"

namespace vpn {
namespace {

constexpr int http_login_required = 407;
constexpr std::size_t max_quoted_status = 100;

std::string http_authority(const ProxyTarget& target) {
    const bool is_ipv6 = target.host.find(':') != std::string::npos;
    return fmt::format("{}:{}", is_ipv6 ? "[" + target.host + "]" : target.host, target.port);
}

bool is_http_header(std::string_view line, std::string_view name) {
    return equal_ignoring_case(trim(cut(line, ':').first), name);
}

/// The length of the status line and headers with the blank line that ends them, or 0.
std::size_t http_head_size(std::string_view reply) {
    for (std::size_t end = reply.find('\n'); end != std::string_view::npos; end = reply.find('\n', end + 1)) {
        if (reply.substr(end).starts_with("\n\n")) return end + 2;
        if (reply.substr(end).starts_with("\n\r\n")) return end + 3;
    }
    return 0;
}

}  // namespace

HttpConnect::HttpConnect(const ProxyTarget& target, const HttpConnectOptions& options,
                         const std::optional<Login>& login)
    : sent_login_{login.has_value()} {
    const std::string authority = http_authority(target);
    std::vector<std::string> lines{fmt::format("CONNECT {} HTTP/{}", authority, options.version)};
    const auto names_host = [](const std::string& line) { return is_http_header(line, "Host"); };
    if (std::ranges::none_of(options.headers, names_host)) lines.push_back("Host: " + authority);
    lines.insert(lines.end(), options.headers.begin(), options.headers.end());

    if (join(lines, "").find_first_of("\r\n") != std::string::npos) {
        finish(State::failed, "the request would hold a line break");
        return;
    }
    output().text(join(lines, "\r\n")).text("\r\n");
    if (login) {
        std::string encoded = crypto::to_base64(
            bytes_of(crypto::SecretText{login->user.begin(), login->user.end()} + ':' + login->password));
        output().text("Proxy-Authorization: Basic ").text(encoded).text("\r\n");
        crypto::wipe(encoded.data(), encoded.size());
    }
    output().text("\r\n");
}

std::size_t HttpConnect::handle_reply(Bytes input) {
    constexpr std::string_view protocol = "HTTP/";
    const std::string_view reply = text_of(input);
    if (!protocol.starts_with(reply.substr(0, protocol.size()))) {
        finish(State::failed, "it does not speak HTTP");
        return 0;
    }
    const std::size_t size = http_head_size(reply);
    if (size == 0) return 0;

    const std::string_view status = trim(cut(cut(reply, '\n').first, ' ').second);
    const int code = parse_number<int>(cut(status, ' ').first).value_or(0);
    if (code / 100 == 2) {
        finish(State::established);
    } else if (code == http_login_required || (code == 401 && sent_login_)) {  // tinyproxy rejects a login with 401
        handle_challenge(reply.substr(0, size));
    } else {
        finish(State::failed, fmt::format("it answered '{}'", printable(status.substr(0, max_quoted_status))));
    }
    return size;
}

void HttpConnect::handle_challenge(std::string_view head) {
    std::string_view other_scheme;
    bool takes_basic = false;
    for (const std::string_view line : split(head, '\n')) {
        if (!is_http_header(line, "Proxy-Authenticate")) continue;
        for (const std::string_view challenge : split(cut(line, ':').second, ',')) {
            const std::string_view scheme = cut(trim(challenge), ' ').first;
            takes_basic = takes_basic || equal_ignoring_case(scheme, "Basic");
            if (other_scheme.empty()) other_scheme = scheme;
        }
    }
    if (!takes_basic && !other_scheme.empty()) {
        finish(State::failed, fmt::format("it wants {} authentication, and only Basic is supported",
                                          printable(other_scheme.substr(0, max_quoted_status))));
    } else if (sent_login_) {
        finish(State::login_rejected, "it rejected the user name or password");
    } else {
        finish(State::login_needed, "it wants a user name and password");
    }
}

}  // namespace vpn
