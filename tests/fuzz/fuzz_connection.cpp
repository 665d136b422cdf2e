// Whole connections on the simulated network. The input plays the network, the clock and the operator, and also a
// third party that holds valid keys and says what it likes: a client of the server, or the server of a client.
// A byte chooses the profiles and who takes part. Then come steps, each a kind and its arguments.
//
// Handshakes are most of the cost. So keys are loaded once, only those ends take part that the input asks for, and what
// costs most is granted only to some of the inputs that ask, by the sum of their bytes. The rest get the forward-secret
// mode in place of certificates, which runs the same protocol.

#include <openssl/crypto.h>

#include <numeric>

#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

// The C library's own allocator, under the names that the sanitizer leaves alone.
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* __libc_realloc(void* memory, std::size_t size);
extern "C" void __libc_free(void* memory);

namespace {

/// OpenSSL allocates thousands of times in a handshake, and is not under test. The other targets and the unit tests
/// still see its objects leak.
[[gnu::constructor(101)]] void keep_openssl_off_the_sanitized_heap() {
    CRYPTO_set_mem_functions(
        [](std::size_t size, const char*, int) { return __libc_malloc(size); },
        [](void* memory, std::size_t size, const char*, int) { return __libc_realloc(memory, size); },
        [](void* memory, const char*, int) { __libc_free(memory); });
}

constexpr std::uint8_t has_hostile_server = 0x80;
constexpr std::uint8_t has_hostile_client = 0x40;
constexpr std::uint8_t ends_with_newcomer = 0x20;
constexpr std::uint8_t profile_bits = 0x1f;

struct Cast {
    Profile server;
    Profile client;
    Profile accomplice;
};

Cast make_cast(bool has_certificates, const std::string& server, const std::string& clients) {
    const std::string common = " --tls-groups X25519 --script-security 2 ";
    const auto client = [&](std::string_view name) {
        return (has_certificates ? tls_client(name) : "--secret key --remote 192.0.2.1") + common + clients;
    };
    return {(has_certificates ? tls_server : "--secret key") + common + "--reneg-sec 20 " + server,
            client("alice") + " --up /up --down /down --route-up /route-up", client("bob")};
}

Cast make_static_key_cast() {
    const std::string key = "--secret key --cipher AES-128-CBC --keepalive 10 60 --float ";
    const std::string flags =
        key + "--remote 192.0.2.1 --ifconfig 10.8.0.2 10.8.0.1 --script-security 2 --up /up --down /down";
    return {key + "--ifconfig 10.8.0.1 10.8.0.2", flags, flags};
}

const Cast& cast_for(std::size_t choice, bool affords_certificates) {
    static const std::string asks = "--auth-gen-token --auth-user-pass-verify /bin/true via-file ";
    static const std::array casts{
        make_cast(false, "", ""),
        make_cast(true, "", ""),
        make_cast(true, asks + "--tls-auth key", "--auth-user-pass login --tls-auth key"),
        make_cast(true, "--tls-crypt-v2 v2-server.key --tls-crypt key", "--tls-crypt-v2 v2-client.key"),
        make_cast(false, asks + "--username-as-common-name --server-ipv6 fd00::/64 --client-connect /c",
                  "--auth-user-pass login"),
        make_static_key_cast(),
    };
    const Cast& chosen = casts[choice % casts.size()];
    if (affords_certificates || chosen.server.config->mode != Mode::tls) return chosen;
    return chosen.client.config->credentials.use_password ? casts[4] : casts[0];
}

/// Holds, repeats, alters or redirects one of the datagrams seen so far.
void meddle(Internet& internet, const std::vector<Datagram>& seen, Reader& input) {
    if (seen.empty()) return;
    Datagram datagram = seen[seen.size() - 1 - input.u8() % seen.size()];
    switch (input.u8() % 6) {
        case 0: datagram.bytes[input.u8() % datagram.bytes.size()] ^= input.u8(); break;
        case 1: datagram.bytes.resize(input.u8() % datagram.bytes.size()); break;
        case 2: std::swap(datagram.from, datagram.to); break;
        case 3: datagram.from.port = input.u8(); break;
        case 4:
            datagram.bytes.resize(std::min(datagram.bytes.size(), ControlHead::size));
            Writer{datagram.bytes}.bytes(counted_bytes(input));
            break;
        default: break;
    }
    internet.inject(std::move(datagram));
}

void misbehave(Internet& internet, ScriptedNode& node, Reader& input) {
    if (!node.session) return;
    Session& session = *node.session;
    switch (input.u8() % 5) {
        case 0: node.say(text_of(counted_bytes(input))); break;
        case 1: node.introduce({"carol", crypto::SecretText{text_of(counted_bytes(input))}}); break;
        case 2:
            session.send_key_message({.options = std::string{text_of(counted_bytes(input))},
                                      .login = {std::string{text_of(counted_bytes(input))}},
                                      .peer_info = std::string{text_of(counted_bytes(input))}});
            break;
        case 3: session.renegotiate(internet.now()); break;
        default: session.accept_key(); break;
    }
    node.settle();
}

void operate(ClientNode& client, Reader& input) {
    switch (input.u8() % 6) {
        case 0: return client.feed(Signal::usr1);
        case 1: return client.feed(Signal::hup);
        case 2: return client.feed(input::NetworkChanged{});
        case 3: return client.feed(input::Timeout{});
        case 4: return client.feed(input::DeviceLost{});
        default: return client.handle_port_closed();
    }
}

/// Scripts take a while, so that anything can happen during one.
Circumstances with_slow_scripts() {
    return {.script = [](const Script&) { return std::pair{30ms, ScriptResult{true}}; }};
}

/// Whatever state it is in, it stops cleanly, leaves nothing behind, and has met nothing that it did not expect.
void require_clean_stop(Internet& internet, ClientNode& client) {
    client.feed(Signal::term);
    require(internet.run_until([&] { return client.exit_code().has_value(); }) && !client.host.has_device);
    require(client.runs_of(Hook::up).size() == client.runs_of(Hook::down).size());
    // A Tunnel turns any stray exception into this code.
    if (client.exit_code() != ExitCode::failure || internet.logged("deleted")) return;
    require(client.last<peering::Ended>().cause == peering::Ended::Cause::halt);
}

/// Whatever has happened, an honest client gets a working tunnel afterwards.
void require_working(Internet& internet, ClientNode& client, ServerNode& server) {
    for (int tries = 0; tries < 200; ++tries) {
        require(internet.run_until([&] { return client.connected(); }, 10min));
        if (exchange_packets(internet, client, server)) return;
        internet.run_for(1s);
    }
    std::abort();
}

class Play {
public:
    Play(Internet& internet, const Cast& cast) : internet_{internet}, cast_{cast} {}

    /// The honest one, which starts when it is first needed.
    ClientNode& client() {
        if (!client_) client_.emplace(internet_, cast_.client, 1, with_slow_scripts());
        return *client_;
    }

    void stop_client() {
        if (client_) require_clean_stop(internet_, *client_);
        client_.reset();
    }

    void run(Reader& input, ScriptedNode* hostile) {
        constexpr std::size_t most_datagrams = 64;
        std::vector<Datagram> seen;
        std::uint8_t losses = 0;
        internet_.tap = [&](Datagram& datagram) {
            seen.push_back(datagram);
            return (std::exchange(losses, losses >> 1) & 1) == 0;
        };
        for (int steps = 0; steps < 32 && input.remaining() > 0 && seen.size() < most_datagrams; ++steps) {
            switch (input.u8() % 8) {
                case 0: internet_.run_for(10ms * input.u8()); break;
                case 1: internet_.skip(1s * input.u8()); break;
                case 2: losses = input.u8(); break;
                case 3: meddle(internet_, seen, input); break;
                case 4: client().send_inner(ip("10.8.0.2"), ip("10.8.0.1")); break;
                case 5: ++client().endpoint.port; break;
                case 7: operate(client(), input); break;
                default:
                    if (hostile != nullptr) misbehave(internet_, *hostile, input);
            }
            internet_.run_for(10ms);
        }
        internet_.tap = nullptr;
    }

private:
    Internet& internet_;
    const Cast& cast_;
    std::optional<ClientNode> client_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Reader input{{data, size}};
    const std::uint8_t choice = input.u8();
    const unsigned sum = std::accumulate(data, data + size, 0U);
    const Cast& cast = cast_for(choice & profile_bits, sum % 16 == 0);
    rewind_randomness();
    Internet internet;
    Play play{internet, cast};
    const bool has_tls = cast.server.config->mode != Mode::static_key;
    if (has_tls && (choice & has_hostile_server) != 0) {
        play.client();
        ScriptedNode server{internet, cast.server, server_endpoint};
        play.run(input, &server);
        play.stop_client();
        return 0;
    }

    ServerNode server{internet, cast.server};
    if (has_tls && (choice & has_hostile_client) != 0) {
        ScriptedNode accomplice{internet, cast.accomplice, {ip("198.51.100.9"), 4000}};
        require(accomplice.shake_hands());
        play.run(input, &accomplice);
    } else {
        play.client();
        play.run(input, nullptr);
    }
    play.stop_client();
    require(!server.exit_code());
    if ((choice & ends_with_newcomer) != 0 && sum % 4 == 0) {
        internet.run_for(1s);  // A static key tells a new process from a replay by its clock.
        require_working(internet, play.client(), server);
    }
    return 0;
}
