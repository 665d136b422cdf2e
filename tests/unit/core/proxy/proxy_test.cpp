#include <doctest/doctest.h>

#include "core/proxy/proxy.hpp"

using namespace vpn;
using namespace std::string_literals;

namespace {

using ProxyState = ProxyHandshake::State;

const ProxyTarget proxy_target{"vpn.example", 443};
const Login proxy_login{"Aladdin", "open sesame"};

std::string sent_to_proxy(ProxyHandshake& handshake) {
    return std::string{text_of(handshake.take_output())};
}

ProxyState after_proxy_says(ProxyHandshake&& handshake, const std::string& reply) {
    handshake.receive(bytes_of(reply));
    return handshake.state();
}

}  // namespace

TEST_CASE("an HTTP proxy gets the target, the options and the login") {
    HttpConnect plain{{"2001:db8::1", 1194}, {}, std::nullopt};
    CHECK(sent_to_proxy(plain) == "CONNECT [2001:db8::1]:1194 HTTP/1.0\r\nHost: [2001:db8::1]:1194\r\n\r\n");

    HttpConnect full{proxy_target, {"1.1", {"User-Agent: agent/1", "host: front.example", "X-A: b"}}, proxy_login};
    CHECK(sent_to_proxy(full) ==
          "CONNECT vpn.example:443 HTTP/1.1\r\nUser-Agent: agent/1\r\nhost: front.example\r\nX-A: b\r\n"
          "Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n\r\n");
}

TEST_CASE("a host name cannot add lines to a proxy request") {
    HttpConnect handshake{{"a\r\nX: y", 1}, {}, std::nullopt};
    CHECK(handshake.state() == ProxyState::failed);
    CHECK(sent_to_proxy(handshake).empty());
}

TEST_CASE("an HTTP proxy's reply may be cut anywhere, and what follows it is kept") {
    for (const std::string head : {"HTTP/1.1 200 OK\r\nVia: x\r\n\r\n", "HTTP/1.0 200\n\n"}) {
        const std::string reply = head + "tunnel";
        for (std::size_t first = 0; first < head.size(); ++first) {
            HttpConnect handshake{proxy_target, {}, std::nullopt};
            handshake.receive(bytes_of(reply).first(first));
            REQUIRE(handshake.state() == ProxyState::waiting);
            handshake.receive(bytes_of(reply).subspan(first));
            REQUIRE(handshake.state() == ProxyState::established);
            CHECK(text_of(handshake.leftover()) == "tunnel");
        }
    }
}

TEST_CASE("an HTTP proxy cannot word the fix that follows a semicolon") {
    for (const char* reply :
         {"HTTP/1.0 502 x; run this\r\n\r\n", "HTTP/1.0 407 No\r\nProxy-Authenticate: x;\r\n\r\n"}) {
        HttpConnect handshake{proxy_target, {}, std::nullopt};
        handshake.receive(bytes_of(reply));
        CHECK(handshake.state() == ProxyState::failed);
        CHECK(handshake.problem().find(';') == std::string::npos);
    }
}

TEST_CASE("an HTTP proxy's refusals are told apart") {
    const auto anonymous = [] { return HttpConnect{proxy_target, {}, std::nullopt}; };
    const std::string basic = "HTTP/1.0 407 No\r\nProxy-Authenticate: NTLM, basic realm=\"x\"\r\n\r\n";
    CHECK(after_proxy_says(anonymous(), basic) == ProxyState::login_needed);
    CHECK(after_proxy_says(HttpConnect{proxy_target, {}, proxy_login}, basic) == ProxyState::login_rejected);
    CHECK(after_proxy_says(anonymous(), "HTTP/1.0 407 No\r\nProxy-Authenticate: NTLM\r\n\r\n") == ProxyState::failed);
    CHECK(after_proxy_says(anonymous(), "SSH-2") == ProxyState::failed);
    CHECK(after_proxy_says(anonymous(), "HTTP/1.0 2000\r\n\r\n") == ProxyState::failed);
    CHECK(after_proxy_says(anonymous(), "HTTP/1.0 200 " + std::string(20000, 'x') + "\n\n") == ProxyState::failed);

    HttpConnect forbidden = anonymous();
    forbidden.receive(bytes_of("HTTP/1.1 403 \x1b[2JGo away\r\n\r\n"));
    CHECK(forbidden.problem() == "it answered '403 \\x1b[2JGo away'");
}

TEST_CASE("a SOCKS5 proxy gets the password and then the name") {
    Socks5 handshake{proxy_target, Transport::tcp, proxy_login};
    CHECK(sent_to_proxy(handshake) == "\5\2\0\2"s);
    handshake.receive(bytes_of("\5\2"));
    CHECK(sent_to_proxy(handshake) == "\1\7Aladdin\13open sesame");
    handshake.receive(bytes_of("\1\0"s));
    CHECK(sent_to_proxy(handshake) == "\5\1\0\3\13vpn.example\1\xbb"s);
    for (const char byte : "\5\0\0\3\2ab\0"s) handshake.receive(bytes_of({&byte, 1}));
    CHECK(handshake.state() == ProxyState::waiting);
    handshake.receive(bytes_of("\1tunnel"));
    CHECK(handshake.state() == ProxyState::established);
    CHECK(text_of(handshake.leftover()) == "tunnel");
}

TEST_CASE("a SOCKS5 proxy's refusals are told apart") {
    const auto anonymous = [] { return Socks5{proxy_target, Transport::tcp, std::nullopt}; };
    CHECK(after_proxy_says(anonymous(), "\5\xff") == ProxyState::login_needed);
    CHECK(after_proxy_says(anonymous(), "HT") == ProxyState::failed);
    CHECK(after_proxy_says(anonymous(), "\5\0\5\5"s) == ProxyState::failed);
    CHECK(after_proxy_says(anonymous(), "\5\0\5\0\0\11"s) == ProxyState::failed);
    CHECK(after_proxy_says(Socks5{proxy_target, Transport::tcp, proxy_login}, "\5\2\1\1") ==
          ProxyState::login_rejected);
    CHECK(after_proxy_says(Socks5{proxy_target, Transport::tcp, proxy_login}, "\5\1") == ProxyState::failed);
    CHECK(Socks5{{std::string(256, 'a'), 1}, Transport::tcp, std::nullopt}.state() == ProxyState::failed);
}

TEST_CASE("a SOCKS5 proxy names a UDP relay, and datagrams carry its header") {
    Socks5 handshake{proxy_target, Transport::udp, std::nullopt};
    handshake.receive(bytes_of("\5\0\5\0\0\1\xc0\0\2\1\4\0"s));
    CHECK(sent_to_proxy(handshake) == "\5\1\0\5\3\0\1\0\0\0\0\0\0"s);
    CHECK(handshake.relay().to_string() == "192.0.2.1:1024");

    Buffer datagram = socks5_datagram_header({"192.0.2.7", 1194});
    CHECK(text_of(datagram) == "\0\0\0\1\xc0\0\2\7\4\xaa"s);
    Writer{datagram}.text("hello");
    CHECK(text_of(socks5_datagram_payload(datagram).value()) == "hello");
    CHECK_FALSE(socks5_datagram_payload(Bytes{datagram}.first(9)));
    datagram[2] = 1;
    CHECK_FALSE(socks5_datagram_payload(datagram));
}
