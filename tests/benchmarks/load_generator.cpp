// Many idle clients in one process, for tests/scale.py. Each is a real TlsClient with a UDP socket of its own, on
// the loopback network. They shake hands, ping and reconnect; they have no device, and ignore the server's data.
//
//     load_generator COUNT CLIENT_FLAGS...

#include <sys/epoll.h>

#include <cstdio>
#include <set>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/client/tls_client.hpp"
#include "core/config/keys.hpp"
#include "core/config/load.hpp"
#include "core/control/packet.hpp"
#include "core/data/switchboard.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/socket_address.hpp"

using namespace vpn;

namespace {

constexpr Duration redial_pause = 1s;

class LoadClient final : public Transmitter {
public:
    LoadClient(const Config& config, const Keys& keys, const IpAddress& source)
        : path_{1, Transport::udp, {IpAddress::parse("127.0.0.1").value(), config.connections.at(0).port}},
          credentials_{config.credentials},
          client_{{config, keys, switchboard_, *this, platform::to_unix_time({})}, credentials_} {
        const platform::SocketAddress local{Endpoint{source}};
        const platform::SocketAddress remote{path_.remote};
        if (::bind(fd(), local.get(), local.size()) != 0 || ::connect(fd(), remote.get(), remote.size()) != 0) {
            throw platform::os_error("open a socket", errno, "raise `ulimit -n`");
        }
    }

    SendResult send(const Path& /*path*/, std::span<const Run> runs) override {
        for (const Run& run : runs) ::send(fd(), run.data.data(), run.data.size(), 0);
        return {};
    }

    void advance(Instant now) {
        std::array<std::uint8_t, 2048> buffer{};
        for (ssize_t size = 0; (size = ::recv(fd(), buffer.data(), buffer.size(), 0)) > 0;) {
            const Bytes packet = Bytes{buffer}.first(static_cast<std::size_t>(size));
            if (ControlHead::peek(packet)) client_.handle_packet(path_, packet, now);
        }
        if (now >= dial_at_) {
            dial_at_ = never;
            client_.handle_dialled(path_, 0, now);
        }
        client_.handle_timeout(now);
        while (const auto event = client_.poll_event()) {
            if (std::holds_alternative<peering::Connected>(*event)) connected_ = true;
            if (!std::holds_alternative<peering::Ended>(*event)) continue;
            connected_ = false;
            dial_at_ = now + redial_pause;
        }
    }

    [[nodiscard]] int fd() const { return socket_.get(); }
    [[nodiscard]] bool connected() const { return connected_; }
    [[nodiscard]] Instant next_timeout() const { return std::min(dial_at_, client_.next_timeout()); }

private:
    platform::Fd socket_{::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0)};
    Path path_;
    Switchboard switchboard_;
    Credentials credentials_;
    TlsClient client_;
    Instant dial_at_{};
    bool connected_ = false;
};

class Crowd {
public:
    Crowd(const Config& config, const Keys& keys, std::uint32_t count) : deadline_of_(count) {
        const IpAddress first_source = IpAddress::parse("127.1.0.1").value();
        for (std::uint32_t index = 0; index < count; ++index) {
            clients_.push_back(std::make_unique<LoadClient>(config, keys, first_source.plus(index)));
            epoll_event interest{EPOLLIN, {.u32 = index}};
            ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, clients_.back()->fd(), &interest);
            deadlines_.emplace(Instant{}, index);
        }
    }

    [[noreturn]] void run() {
        for (std::array<epoll_event, 64> ready{};;) {
            const Duration wait = std::clamp<Duration>(deadlines_.begin()->first - platform::now(), 0s, 1s);
            const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(wait).count();
            const int count = ::epoll_wait(epoll_.get(), ready.data(), ready.size(), static_cast<int>(milliseconds));
            for (int i = 0; i < count; ++i) advance(ready.at(i).data.u32);
            // One timer a turn, so that answers are read before they seem overdue.
            if (deadlines_.begin()->first <= platform::now()) advance(deadlines_.begin()->second);
        }
    }

private:
    void advance(std::uint32_t index) {
        LoadClient& client = *clients_.at(index);
        const bool was_connected = client.connected();
        client.advance(platform::now());
        deadlines_.erase({std::exchange(deadline_of_.at(index), client.next_timeout()), index});
        deadlines_.emplace(deadline_of_.at(index), index);
        if (client.connected() == was_connected) return;
        connected_ = was_connected ? connected_ - 1 : connected_ + 1;
        if (connected_ == clients_.size()) fmt::print(stderr, "all connected\n");
    }

    platform::Fd epoll_{::epoll_create1(0)};
    std::vector<std::unique_ptr<LoadClient>> clients_;
    std::vector<Instant> deadline_of_;
    std::set<std::pair<Instant, std::uint32_t>> deadlines_;
    std::size_t connected_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
    const auto count = argc > 2 ? parse_number<std::uint16_t>(argv[1]) : std::nullopt;
    if (!count || *count == 0) throw Error{"usage: load_generator COUNT CLIENT_FLAGS...", ""};
    const FileReader files{platform::current_directory(),
                           [](const std::string& path) { return platform::read_file<crypto::SecretText>(path); }};
    const Config config = load_config(std::vector<std::string>{argv + 2, argv + argc}, files);
    const Keys keys = load_keys(config);
    Crowd{config, keys, *count}.run();
} catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
}
