#include "core/proxy/proxy.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"

namespace vpn {
namespace {

constexpr std::size_t max_proxy_reply = 16384;

constexpr int http_login_required = 407;
constexpr std::size_t max_quoted_status = 100;

/// What follows a semicolon in a message is shown as our advice.
std::string quote_proxy(std::string_view text) {
    std::string quote = printable(text.substr(0, max_quoted_status));
    std::ranges::replace(quote, ';', ',');
    return quote;
}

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

constexpr std::uint8_t socks_version = 5;
constexpr std::uint8_t socks_login_version = 1;
constexpr std::size_t socks_max_field = 255;

enum SocksMethod : std::uint8_t { socks_no_login = 0, socks_password = 2 };
enum SocksCommand : std::uint8_t { socks_connect = 1, socks_udp_associate = 3 };
enum SocksAddressType : std::uint8_t { socks_ipv4 = 1, socks_name = 3, socks_ipv6 = 4 };

template <typename Container>
void write_socks_field(Writer<Container> out, std::string_view text) {
    out.u8(static_cast<std::uint8_t>(text.size())).text(text);
}

template <typename Container>
void write_socks_address(Writer<Container> out, const ProxyTarget& target) {
    if (const auto address = IpAddress::parse(target.host)) {
        out.u8(address->is_v4() ? socks_ipv4 : socks_ipv6).bytes(address->bytes());
    } else {
        write_socks_field(out.u8(socks_name), target.host);
    }
    out.u16(target.port);
}

/// A name is read as the unspecified address. Nothing for an unknown type; ask `in.ok()` first.
std::optional<Endpoint> read_socks_address(Reader& in) {
    Endpoint endpoint;
    switch (in.u8()) {
        case socks_ipv4: endpoint.address = IpAddress::from_bytes(in.array<4>()); break;
        case socks_ipv6: endpoint.address = IpAddress::from_bytes(in.array<16>()); break;
        case socks_name: in.take(in.u8()); break;
        default: return std::nullopt;
    }
    endpoint.port = in.u16();
    return endpoint;
}

std::string socks_refusal(std::uint8_t code, Transport transport) {
    switch (code) {
        case 2: return "its rules forbid the connection";
        case 3:
        case 4: return "it cannot reach the server";
        case 5: return "the server's port is closed";
        case 6: return "the server did not answer it";
        case 7: return transport == Transport::udp ? "it does not relay UDP" : "it does not relay TCP";
        case 8: return "it does not support this kind of address";
        default: return fmt::format("it failed with code {}", code);
    }
}

}  // namespace

void ProxyHandshake::receive(Bytes bytes) {
    if (state_ != State::waiting) return;
    Writer{input_}.bytes(bytes);
    while (state_ == State::waiting) {
        const std::size_t used = handle_reply(Bytes{input_}.first(std::min(input_.size(), max_proxy_reply)));
        if (used == 0) break;
        input_.erase(input_.begin(), input_.begin() + static_cast<std::ptrdiff_t>(used));
    }
    if (state_ == State::waiting && input_.size() >= max_proxy_reply) finish(State::failed, "its reply never ends");
}

void ProxyHandshake::finish(State state, std::string problem) {
    state_ = state;
    problem_ = std::move(problem);
}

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
        finish(State::failed, fmt::format("it answered '{}'", quote_proxy(status)));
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
        finish(State::failed,
               fmt::format("it wants {} authentication, and only Basic is supported", quote_proxy(other_scheme)));
    } else if (sent_login_) {
        finish(State::login_rejected, "it rejected the user name or password");
    } else {
        finish(State::login_needed, "it wants a user name and password");
    }
}

Socks5::Socks5(ProxyTarget target, Transport transport, std::optional<Login> login)
    : target_{std::move(target)}, transport_{transport}, login_{std::move(login)} {
    const std::size_t longest_login = login_ ? std::max(login_->user.size(), login_->password.size()) : 0;
    if (std::max(target_.host.size(), longest_login) > socks_max_field) {
        finish(State::failed, "SOCKS5 allows only 255 bytes for a host, user name or password");
    } else if (login_) {
        output().u8(socks_version).u8(2).u8(socks_no_login).u8(socks_password);
    } else {
        output().u8(socks_version).u8(1).u8(socks_no_login);
    }
}

std::size_t Socks5::handle_reply(Bytes input) {
    if (awaiting_ == Awaiting::reply) return handle_request_reply(input);
    if (input.size() < 2) return 0;
    if (awaiting_ == Awaiting::method) {
        handle_method(input[0], input[1]);
    } else if (input[1] == 0) {
        send_request();
    } else {
        finish(State::login_rejected, "it rejected the user name or password");
    }
    return 2;
}

void Socks5::handle_method(std::uint8_t version, std::uint8_t method) {
    if (version != socks_version) {
        finish(State::failed, "it does not speak SOCKS5");
    } else if (method == socks_no_login) {
        send_request();
    } else if (!login_) {
        finish(State::login_needed, "it wants a user name and password");
    } else if (method == socks_password) {
        write_socks_field(output().u8(socks_login_version), login_->user);
        write_socks_field(output(), login_->password);
        awaiting_ = Awaiting::login_verdict;
    } else {
        finish(State::failed, "it wants a kind of authentication other than a password");
    }
}

void Socks5::send_request() {
    const bool udp = transport_ == Transport::udp;
    output().u8(socks_version).u8(udp ? socks_udp_associate : socks_connect).u8(0);
    // For UDP the address is where our datagrams will come from, which a NAT on the way makes unknowable.
    write_socks_address(output(), udp ? ProxyTarget{"0.0.0.0", 0} : target_);
    awaiting_ = Awaiting::reply;
}

std::size_t Socks5::handle_request_reply(Bytes input) {
    Reader in{input};
    const std::uint8_t version = in.u8();
    const std::uint8_t code = in.u8();
    if (in.ok() && code != 0) {
        finish(State::failed, socks_refusal(code, transport_));
        return 0;
    }
    in.u8();  // reserved
    const std::optional<Endpoint> bound = read_socks_address(in);
    if (!in.ok()) return 0;
    if (version != socks_version || !bound || (transport_ == Transport::udp && bound->port == 0)) {
        finish(State::failed, "its reply is malformed");
        return 0;
    }
    relay_ = *bound;
    finish(State::established);
    return input.size() - in.remaining();
}

Buffer socks5_datagram_header(const ProxyTarget& target) {
    Buffer header;
    write_socks_address(Writer{header}.u16(0).u8(0), target);
    return header;
}

std::optional<Bytes> socks5_datagram_payload(Bytes datagram) {
    Reader in{datagram};
    in.u16();  // reserved
    const bool is_fragment = in.u8() != 0;
    if (!read_socks_address(in) || !in.ok() || is_fragment) return std::nullopt;
    return in.take_rest();
}

}  // namespace vpn
