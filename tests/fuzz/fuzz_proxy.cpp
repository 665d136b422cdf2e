// A hostile proxy. The first byte picks the handshake, the second where its replies are cut.

#include <cstdlib>
#include <memory>

#include "core/base/text.hpp"
#include "core/proxy/proxy.hpp"
#include "tests/fuzz/harness.hpp"

using namespace vpn;
using test::require;

namespace {

std::unique_ptr<ProxyHandshake> start_handshake(std::uint8_t choice) {
    const ProxyTarget target{"vpn.example", 1194};
    const auto login = (choice & 1) != 0 ? std::optional{Login{"user", "password"}} : std::nullopt;
    if ((choice & 2) == 0) return std::make_unique<HttpConnect>(target, HttpConnectOptions{}, login);
    return std::make_unique<Socks5>(target, (choice & 4) != 0 ? Transport::udp : Transport::tcp, login);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Reader in{{data, size}};
    const std::uint8_t choice = in.u8();
    const std::size_t piece = in.u8() + 1U;
    const Bytes replies = in.take_rest();

    const auto whole = start_handshake(choice);
    whole->receive(replies);
    const auto in_pieces = start_handshake(choice);
    Reader rest{replies};
    while (rest.remaining() > 0 && in_pieces->state() == ProxyHandshake::State::waiting) {
        in_pieces->receive(rest.take(std::min(piece, rest.remaining())));
    }

    if (whole->state() == ProxyHandshake::State::established) {
        // The tunnel starts at the same byte.
        require(whole->leftover().size() == in_pieces->leftover().size() + rest.remaining());
        require(text_of(replies).ends_with(text_of(whole->leftover())));
    }
    if (whole->state() != in_pieces->state() || whole->take_output() != in_pieces->take_output()) std::abort();
    if (printable(whole->problem()) != whole->problem()) std::abort();
    if (const auto payload = socks5_datagram_payload(replies)) {
        constexpr std::size_t shortest_header = 7;
        require(payload->size() + shortest_header <= replies.size() && text_of(replies).ends_with(text_of(*payload)));
    }
    return 0;
}
