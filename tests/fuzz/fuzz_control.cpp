// Everything that reads control packets and the messages inside them, without the cost of TLS.

#include <cstdlib>

#include "core/base/text.hpp"
#include "core/client/server_messages.hpp"
#include "core/control/mismatch.hpp"
#include "core/peering/options_string.hpp"
#include "core/server/client_push.hpp"
#include "core/server/first_bytes.hpp"
#include "crypto/key_file.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using test::require;

namespace {

void read_as_packet(Bytes input, const test::Profile& server) {
    if (const auto unwrapped = Wrapping::plain()->unwrap(input); unwrapped && unwrapped->packet.has_message()) {
        if (Wrapping::plain()->wrap(unwrapped->packet, {}) != to_buffer(input)) std::abort();
    }
    const auto why = explain_control_packet(input, *server.config, *server.keys, server.keys->wrappings.front());
    require(!why || printable(*why) == *why);
    require(!Wrapping::configured(server.keys->wrappings.front(), "SHA1")->unwrap(input));  // That would be a forgery.
    crypto::timestamp_in(input);
}

/// More bytes never change a verdict, and a few are enough for one.
void read_as_stream(Bytes input) {
    for (std::size_t size = 0; size <= std::min(input.size(), telling_bytes); ++size) {
        const Speech early = speech_of(input.first(size));
        if (early == Speech::unknown ? size == telling_bytes : early != speech_of(input)) std::abort();
    }
}

void read_as_key_message(Bytes input, const test::Profile& server) {
    const auto message = KeyMessage::parse(input, false);
    if (!message) return;
    const Config& config = *server.config;
    const Offer offer{PeerInfo::parse(message->peer_info), message->options};
    const Terms terms = choose_terms(config.data.ciphers, {}, offer);
    if (!terms.cipher.empty() &&
        std::count(config.data.ciphers.begin(), config.data.ciphers.end(), terms.cipher) == 0) {
        std::abort();
    }
    for (const auto& option : options_to_push(config, {}, {}, offer, terms)) {
        require(option.find(',') == std::string::npos && printable(option) == std::string_view{option});
    }
    p2p_terms(config, offer);
    warn_of_differences("peer", offer.options, config, {}, false);
    const Tokens::State token = Tokens{{}, 1h, {}}.check(message->login, "", 0).state;
    require(token == Tokens::State::absent || token == Tokens::State::invalid);
}

void read_as_text(std::string_view text, const test::Profile& server) {
    for (const std::string& shown : {read_refusal(text).reason, read_restart(text).reason,
                                     read_challenge(text).value_or(peering::Challenge{}).prompt}) {
        if (printable(shown) != shown) std::abort();
    }
    read_pending_timeout(text);
    if (const auto pending = PendingLogin::parse(text)) {
        if (pending->text.size() > PendingLogin::max_text_size ||
            without_control_characters(pending->text) != pending->text)
            std::abort();
    }
    PushCollector collector;
    collector.add(text);
    PushedOptions options{"route 10.0.0.0", "ping 10"};
    apply_push_update(options, collector.take());
    Addressing{*server.config}.load(text, "pool");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const test::Profile server{test::tls_server + "--tls-auth key --server-ipv6 fd00::/64 --compress migrate"};
    test::rewind_randomness();
    read_as_stream({data, size});
    Reader input{{data, size}};
    switch (input.u8() % 3) {
        case 0: read_as_packet(input.take_rest(), server); break;
        case 1: read_as_key_message(input.take_rest(), server); break;
        default: read_as_text(text_of(input.take_rest()), server); break;
    }
    return 0;
}
