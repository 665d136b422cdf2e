// A server and a client over TCP. The input cuts their streams into pieces, changes and breaks them, and calls the
// server as a stranger. A byte chooses the profiles and port-share. Then come steps, each a kind and its arguments.

#include <deque>

#include "core/server/first_bytes.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

namespace vpn::test {
namespace {

struct TcpProfiles {
    Profile server;
    Profile client;
};

const TcpProfiles& tcp_profiles(std::uint8_t choice) {
    const auto pair = [](const std::string& server, const std::string& client) {
        return TcpProfiles{server + " --proto tcp-server --tls-groups X25519",
                           client + " --proto tcp-client --tls-groups X25519"};
    };
    // Without wrapping, anyone's control packets reach a session and TLS.
    static const std::array all{pair("--secret key", "--secret key --remote 192.0.2.1"), pair(tls_server, tls_client()),
                                pair(tls_server + "--tls-crypt-v2 v2-server.key --tls-auth key",
                                     tls_client() + "--tls-crypt-v2 v2-client.key")};
    return all[choice < all.size() ? choice : 0];
}

/// One direction of a connection, and what the end that reads it keeps.
struct Stream {
    Buffer unread;
    TcpDeframer deframer{2100};
    Buffer unframed;  ///< what has been read, and not yet come out as frames
    bool is_open = true;
};

/// Its link has the same id at both ends.
struct TcpConnection {
    Path at_server;
    Stream to_server;
    Stream to_client;
    bool is_accepted = false;
    bool is_tampered_with = false;
};

using TcpConnections = std::deque<TcpConnection>;

class TcpNode final : public TunnelNode {
public:
    TcpNode(Internet& internet, const Profile& its_profile, const Endpoint& at, TcpConnections& connections)
        : TunnelNode{internet, its_profile, at}, connections_{connections} {}

    SendResult send(const Path& path, std::span<const Run> runs) override {
        require(path.transport == Transport::tcp);
        TcpConnection& connection = connections_.at(path.link - 1);
        Stream& stream = endpoint == server_endpoint ? connection.to_client : connection.to_server;
        for (const Run& run : runs) Writer{stream.unread}.bytes(run.data);
        return {};
    }

    /// As a worker does. False if the stream makes no sense.
    bool read_stream(const Path& path, Stream& stream, std::size_t most) {
        const Bytes piece = Bytes{stream.unread}.first(std::min(most, stream.unread.size()));
        Buffer buffer(stream.unframed.size());
        require(stream.deframer.restore(buffer) == buffer.size() && buffer == stream.unframed);
        Writer{buffer}.bytes(piece);
        stream.unread.erase(stream.unread.begin(), stream.unread.begin() + std::ssize(piece));
        const std::optional<MutableBytes> frames = stream.deframer.take_frames(buffer);
        if (!frames) return false;

        stream.unframed = to_buffer(Bytes{buffer}.subspan(frames->size()));
        for (MutableBytes rest = *frames; !rest.empty();) require(!pop_frame(rest).empty());
        MutableBytes rest = stream.unframed;
        require(pop_frame(rest).empty());
        receive(Arrival{path, *frames});
        return true;
    }

    std::optional<Effect> next_effect() {
        if (effects_seen_ == effects.events.size()) return std::nullopt;
        return effects.events[effects_seen_++];
    }

private:
    TcpConnections& connections_;
    std::size_t effects_seen_ = 0;
};

class TcpScene {
public:
    TcpScene(const TcpProfiles& profiles, bool shares_port)
        : server_{internet_, profiles.server, server_endpoint, connections_},
          client_{internet_, profiles.client, {ip("198.51.0.1"), 1194}, connections_},
          shares_port_{shares_port} {
        wait(0s);
        require(connections_.size() == 1);
    }

    void step(Reader& input) {
        const std::uint8_t kind = input.u8();
        TcpConnection& connection = connections_[connections_.size() - 1 - (kind >> 5) % connections_.size()];
        const bool to_server = (kind & 16) == 0;
        Buffer& unread = (to_server ? connection.to_server : connection.to_client).unread;
        switch (kind & 15) {
            case 0: flow(input.u8() + 1U); break;
            case 1: deliver(connection, to_server, input.u8()); break;
            case 2: internet_.run_for(10ms * input.u8()); break;
            case 3: wait(1s * input.u8()); break;
            case 4: client_.send_inner(ip("10.8.0.2"), ip("10.8.0.1"), 20U + 5U * input.u8()); break;
            case 5: server_.send_inner(ip("10.8.0.1"), ip("10.8.0.2"), 20U + 5U * input.u8()); break;
            case 6: hang_up(connection, to_server); break;
            case 7: call_as_stranger(); break;
            default: connection.is_tampered_with = true; tamper(unread, kind, input);
        }
        follow_orders();
        require(!server_.exit_code() && !client_.exit_code());
    }

    /// The server hangs up on all who say nothing, and the client gets a working tunnel again.
    void require_recovery() {
        wait(200s);
        wait(200s);
        for (const TcpConnection& each : connections_) require(!each.is_accepted || !each.to_server.is_open);
        for (int seconds = 0; !carries_traffic(); ++seconds) {
            require(seconds < 600);
            wait(1s);
        }
    }

private:
    void tamper(Buffer& unread, std::uint8_t kind, Reader& input) {
        const std::size_t place = input.u8() % (unread.size() + 1);
        const Bytes bytes = counted_bytes(input);
        switch (kind & 3) {
            case 0:
                unread.insert(unread.begin() + static_cast<std::ptrdiff_t>(place), bytes.begin(), bytes.end());
                break;
            case 1: Writer{unread}.u16(static_cast<std::uint16_t>(bytes.size())).bytes(bytes); break;
            case 2:
                for (std::size_t i = 0; i < bytes.size() && place + i < unread.size(); ++i)
                    unread[place + i] ^= bytes[i];
                break;
            default: Writer{unread}.bytes(last_heard_);
        }
    }

    TcpConnection& connect(const IpAddress& caller) {
        const LinkId link = connections_.size() + 1;
        return connections_.emplace_back(
            TcpConnection{{link, Transport::tcp, {caller, static_cast<std::uint16_t>(link)}}});
    }

    void call_as_stranger() {
        TcpConnection& connection = connect(ip("198.51.100.9"));
        connection.to_client.is_open = false;
        if (!shares_port_) accept(connection);
    }

    void accept(TcpConnection& connection) {
        connection.is_accepted = true;
        server_.feed(input::Accepted{connection.at_server});
    }

    static Path at_client(const TcpConnection& connection) {
        return {connection.at_server.link, Transport::tcp, server_endpoint};
    }

    /// Only the one end learns of it.
    void hang_up(TcpConnection& connection, bool on_server) {
        if (!std::exchange((on_server ? connection.to_server : connection.to_client).is_open, false)) return;
        if (on_server && !connection.is_accepted) return;
        (on_server ? server_ : client_).feed(input::LinkDown{connection.at_server.link});
    }

    void deliver(TcpConnection& connection, bool to_server, std::size_t most) {
        Stream& stream = to_server ? connection.to_server : connection.to_client;
        if (!stream.is_open || stream.unread.empty()) return;
        if (to_server && !connection.is_accepted) {
            const Speech speech = speech_of(Bytes{stream.unread}.first(std::min(most, stream.unread.size())));
            require(speech != Speech::other || connection.is_tampered_with);
            if (shares_port_ && speech != Speech::openvpn) {
                stream.is_open = speech == Speech::unknown;
                return;
            }
            accept(connection);
        }
        if (stream.unframed.empty()) last_heard_ = stream.unread;
        if (to_server ? server_.read_stream(connection.at_server, stream, most)
                      : client_.read_stream(at_client(connection), stream, most)) {
            return;
        }
        require(connection.is_tampered_with);
        hang_up(connection, to_server);
    }

    /// Delivers all that waits, and the answers to it, in pieces of this size. An end hears of a close after the rest.
    void flow(std::size_t piece) {
        for (bool moved = true; std::exchange(moved, false);) {
            internet_.run_for(0s);
            follow_orders();
            for (TcpConnection& connection : connections_) {
                for (const bool to_server : {true, false}) {
                    const Stream& stream = to_server ? connection.to_server : connection.to_client;
                    const Stream& other = to_server ? connection.to_client : connection.to_server;
                    const std::size_t waiting = stream.unread.size();
                    deliver(connection, to_server, connection.is_accepted ? piece : std::max(piece, telling_bytes));
                    moved = moved || stream.unread.size() != waiting;
                    const bool is_stranger = connection.at_server.remote.address != client_.endpoint.address;
                    if (waiting == 0 && !other.is_open && !is_stranger) hang_up(connection, to_server);
                }
            }
        }
    }

    void wait(Duration time) {
        internet_.skip(time);
        internet_.run_for(10ms);
        follow_orders();
    }

    void follow_orders() {
        while (const std::optional<Effect> effect = client_.next_effect()) {
            if (std::holds_alternative<effect::OpenLink>(*effect)) {
                client_.feed(input::LinkUp{at_client(connect(client_.endpoint.address))});
            } else if (const auto* close = std::get_if<effect::CloseLink>(&*effect)) {
                connections_.at(close->link - 1).to_client.is_open = false;
            }
        }
        while (const std::optional<Effect> effect = server_.next_effect()) {
            const auto* close = std::get_if<effect::CloseLink>(&*effect);
            if (close != nullptr) connections_.at(close->link - 1).to_server.is_open = false;
        }
    }

    bool carries_traffic() {
        flow(max_tcp_packet);
        if (!client_.connected()) return false;
        const std::size_t before = server_.delivered;
        client_.send_inner(client_.host.addresses.at(0).local.address, ip("10.8.0.1"));
        flow(max_tcp_packet);
        return server_.delivered > before;
    }

    Internet internet_;
    TcpConnections connections_;
    TcpNode server_;
    TcpNode client_;
    bool shares_port_;
    Buffer last_heard_;  ///< to be replayed
};

}  // namespace
}  // namespace vpn::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    vpn::Reader input{{data, size}};
    const std::uint8_t choice = input.u8();
    const auto& profiles = vpn::test::tcp_profiles(choice & 0x1f);
    vpn::test::rewind_randomness();
    vpn::test::TcpScene scene{profiles, (choice & 0x80) != 0};
    for (int steps = 0; steps < 48 && input.remaining() > 0; ++steps) scene.step(input);
    scene.require_recovery();
    return 0;
}
