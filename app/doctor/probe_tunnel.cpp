#include <arpa/nameser.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <algorithm>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <list>

#include "app/doctor/gathering.hpp"
#include "app/names/direct_lookup.hpp"
#include "core/packet/checksum.hpp"
#include "crypto/random.hpp"
#include "platform/clock.hpp"
#include "platform/net/sockets.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

/// Echo requests that can leave only by the tunnel's device.
class Pinger {
public:
    Pinger(const std::string& device, const IpAddress& target)
        : is_v4_{target.is_v4()},
          socket_{::socket(platform::address_family(target.family), SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
                           is_v4_ ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6})} {
        const auto length = static_cast<socklen_t>(device.size());
        if (::setsockopt(fd(), SOL_SOCKET, SO_BINDTODEVICE, device.data(), length) != 0 ||
            !platform::connect_udp(fd(), {target})) {
            socket_ = {};
        }
    }

    /// Negative if there is no way, or no right, to ping.
    [[nodiscard]] int fd() const { return socket_.get(); }

    /// An IP packet of that size. False if a firewall refuses it.
    [[nodiscard]] bool send(std::size_t size) const {
        Buffer echo;
        Writer{echo}.u8(is_v4_ ? ICMP_ECHO : ICMP6_ECHO_REQUEST).u8(0).u16(0).bytes(id_);
        echo.resize(std::max(size, doctor::LineSurvey::small_size) - (is_v4_ ? 20 : 40));
        crypto::fill_random(MutableBytes{echo}.subspan(6));  // or compression would shrink it
        if (is_v4_) store16(&echo[2], checksum_for(sum_bytes(echo)));
        return ::send(fd(), echo.data(), echo.size(), 0) >= 0 || errno != EPERM;
    }

    void read_answers(doctor::LineSurvey& survey) const {
        std::array<std::uint8_t, 128> packet{};
        while (::recv(fd(), packet.data(), packet.size(), 0) > 0) {
            Reader reader{packet};
            reader.take(is_v4_ ? 4U * (packet[0] & 15U) : 0);
            const bool is_reply = reader.take(4)[0] == (is_v4_ ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY);
            if (is_reply && reader.array<2>() == id_) survey.handle_answer(platform::now());
        }
    }

private:
    bool is_v4_;
    platform::Fd socket_;
    std::array<std::uint8_t, 2> id_ = crypto::random_bytes<2>();
};

}  // namespace

void tick_until(asio::io_context& io, Instant deadline, const std::function<bool()>& tick) {
    const auto stays_open = asio::make_work_guard(io);
    while (platform::now() < deadline && tick()) io.run_for(doctor::LineSurvey::tick_length);
}

void probe_tunnel(doctor::Facts& facts, Instant deadline) {
    const doctor::Subject& subject = facts.subject;
    asio::io_context io{1};
    std::list<NameExchange> queries;
    facts.failed_name_servers = facts.asked_name_servers;
    std::size_t awaited = facts.asked_name_servers.size();
    const auto query = make_address_query(subject.own_domain.empty() ? "example.com" : subject.own_domain, Family::v4);
    const auto open_socket = [](Family family) {
        return std::move(platform::make_sockets({.local = {{family}}, .for_tunnel = false}, {}).front());
    };
    // "No such name" is an answer too. So is a refusal, from a server that need not know every name.
    const auto is_failure = [&](int code) {
        return code == ns_r_servfail || (code == ns_r_refused && (subject.is_full || subject.relays_all_names));
    };
    for (const Endpoint& server : facts.asked_name_servers) {
        // Several times, since a query may be lost.
        queries.emplace_back(io, query.value_or(Buffer(dns_header_size)), std::vector(3, server), open_socket,
                             NamePatience{}, [&, server](Bytes answer) {
                                 --awaited;
                                 if (!is_failure(answer[3] & 15)) std::erase(facts.failed_name_servers, server);
                             });
    }

    std::optional<Pinger> pinger;
    if (subject.far_end && !subject.device.empty()) pinger.emplace(subject.device, *subject.far_end);
    const bool pings = pinger && pinger->fd() >= 0;
    if (!pings)
        facts.contact.untried = pinger ? "it needs root to ping" : "there is no far end that can be pinged from here";
    doctor::LineSurvey survey{static_cast<std::uint16_t>(subject.mtu)};
    std::optional<Watch> watch;
    if (pings) {
        watch.emplace(io, pinger->fd(), [&] {
            pinger->read_answers(survey);
            return Watch::Next::wait;
        });
    }
    tick_until(io, deadline, [&] {
        const auto size = pings ? survey.tick(platform::now()) : std::nullopt;
        if (size && !pinger->send(*size)) facts.is_sending_refused = true;
        return awaited > 0 || (pings && !survey.is_done());
    });
    facts.contact.line = survey.measure();
}

}  // namespace vpn::app
