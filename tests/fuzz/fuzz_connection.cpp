// Whole connections on the simulated network. The input plays the network, the clock and the operator, and also a
// third party that holds valid keys and says what it likes: a client of the server, or the server of a client.

#include <cstdlib>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

struct FuzzedPair {
    Profile server;
    std::string client;
    Profile accomplice;
};

const std::vector<FuzzedPair>& fuzzed_pairs() {
    const auto tls = [](const std::string& server, const std::string& clients) {
        return FuzzedPair{tls_server + "--reneg-sec 3 " + server, tls_client() + clients, tls_client("bob") + clients};
    };
    static const std::vector<FuzzedPair> pairs{
        {"--secret key --reneg-sec 3", "--secret key --remote 192.0.2.1", "--secret key --remote 192.0.2.1"},
        tls("", ""),
        tls("--tls-auth key --auth-gen-token --script-security 2 --auth-user-pass-verify /bin/true via-file",
            "--tls-auth key --auth-user-pass login"),
        tls("--tls-crypt-v2 v2-server.key --tls-crypt key", "--tls-crypt-v2 v2-client.key"),
    };
    return pairs;
}

Bytes counted_bytes(Reader& input) {
    const std::size_t wanted = input.u8();
    return input.take(std::min(wanted, input.remaining()));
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
    if (!internet.run_until([&] { return client.exit_code().has_value(); }) || client.host.has_device) std::abort();
    if (client.runs_of(Hook::up).size() != client.runs_of(Hook::down).size()) std::abort();
    const bool had_cause = internet.logged("deleted") || client.count<peering::Ended>() > 0;
    if (client.exit_code() != ExitCode::success && !had_cause) std::abort();
}

void play(Internet& internet, Reader& input, ClientNode& client, ScriptedNode& scripted) {
    std::vector<Datagram> seen;
    std::uint8_t losses = 0;
    internet.tap = [&](Datagram& datagram) {
        seen.push_back(datagram);
        return (std::exchange(losses, losses >> 1) & 1) == 0;
    };
    for (int steps = 0; steps < 64 && input.remaining() > 0; ++steps) {
        switch (input.u8() % 8) {
            case 0: internet.run_for(10ms * input.u8()); break;
            case 1: internet.skip(1s * input.u8()); break;
            case 2: losses = input.u8(); break;
            case 3: meddle(internet, seen, input); break;
            case 4: client.send_inner(ip("10.8.0.2"), ip("10.8.0.1")); break;
            case 5: ++client.endpoint.port; break;
            case 7: operate(client, input); break;
            default: misbehave(internet, scripted, input); break;
        }
        internet.run_for(10ms);
    }
    internet.tap = nullptr;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Reader input{{data, size}};
    const std::uint8_t choice = input.u8();
    const FuzzedPair& pair = fuzzed_pairs()[choice % fuzzed_pairs().size()];
    Internet internet;
    const std::string flags = pair.client + " --script-security 2 --up /up --down /down --route-up /route-up";
    ClientNode client{internet, flags, 1, with_slow_scripts()};
    client.flags_on_disk = flags;
    if ((choice & 0x80) != 0) {
        ScriptedNode server{internet, pair.server, server_endpoint};
        play(internet, input, client, server);
        require_clean_stop(internet, client);
        return 0;
    }

    ServerNode server{internet, pair.server};
    {
        ScriptedNode accomplice{internet, pair.accomplice, {ip("198.51.100.9"), 4000}};
        if ((choice & 0x40) != 0) accomplice.shake_hands();
        play(internet, input, client, accomplice);
    }
    require_clean_stop(internet, client);
    // Whatever happened, an honest client gets a working tunnel afterwards.
    ClientNode later{internet, pair.client, 2};
    if (!internet.run_until([&] { return later.connected(); }) || !exchange_packets(internet, later, server))
        std::abort();
    return 0;
}
