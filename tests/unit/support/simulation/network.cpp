#include "tests/unit/support/simulation/network.hpp"

#include <stdexcept>

#include "core/base/log.hpp"
#include "core/tunnel/tunnel.hpp"

namespace vpn::test {

IpAddress ip(std::string_view text) {
    return IpAddress::parse(text).value();
}

Node::Node(Internet& internet, const Endpoint& at, Profile its_profile)
    : endpoint{at},
      profile{std::move(its_profile)},
      switchboard{switchboard_options(*profile.config)},
      internet_{internet},
      forwarder_{switchboard, *this, *this, *this} {
    internet_.nodes_.push_back(this);
}

Node::~Node() {
    std::erase(internet_.nodes_, this);
}

Instant Node::now() const {
    return internet_.now();
}

void Node::send_inner(const IpAddress& source, const IpAddress& destination, std::size_t size) {
    constexpr std::uint8_t experimental_protocol = 253;
    Buffer packet;
    Writer{packet}.u16(0x4500).u16(static_cast<std::uint16_t>(size)).u32(0).u8(64).u8(experimental_protocol).u16(0);
    Writer{packet}.bytes(source.bytes()).bytes(destination.bytes());
    packet.resize(size);
    send_inner(packet);
}

void Node::send_inner(Bytes packet) {
    Buffer read(vnet_header_size);
    Writer{read}.bytes(packet);
    const MutableBytes whole{read};
    forwarder_.from_device({&whole, 1}, now());
    drain();
}

void Node::receive(Datagram datagram) {
    receive(Arrival{path_to(datagram.from), datagram.bytes});
}

void Node::receive(const Arrival& arrival) {
    forwarder_.from_network({&arrival, 1}, now());
    drain();
}

void Node::drain() {
    for (const Notice& notice : std::exchange(notices_, {})) handle_notice(notice);
    for (const auto& [path, packet] : std::exchange(control_packets_, {})) handle_packet(path, packet);
}

SendResult Node::send(const Path& path, std::span<const Run> runs) {
    for (const Run& run : runs) {
        for (Reader rest{run.data}; rest.remaining() > 0;) {
            internet_.send({endpoint, path.remote, to_buffer(rest.take(std::min(run.stride, rest.remaining())))});
        }
    }
    return {};
}

std::size_t Node::write(std::span<const DevicePacket> packets) {
    delivered += packets.size();
    return packets.size();
}

void Node::control_packet(const Path& path, Bytes packet) {
    control_packets_.emplace_back(path, to_buffer(packet));
}

void Node::notice(Notice notice) {
    notices_.push_back(std::move(notice));
}

Internet::Internet(unsigned seed) : random_{seed} {
    log::set_sink([this](const log::Line& line) { log.append(line.text).append("\n"); });
}

Internet::~Internet() {
    log::set_sink({});
}

bool Internet::chance(double probability) {
    return static_cast<double>(random_()) < probability * static_cast<double>(std::mt19937::max());
}

void Internet::send(Datagram datagram) {
    if ((tap && !tap(datagram)) || chance(loss)) return;
    const auto arrival = [&] { return now_ + delay + Duration{random_() % (jitter.count() + 1)}; };
    if (chance(duplication)) in_flight_.emplace(arrival(), datagram);
    in_flight_.emplace(arrival(), std::move(datagram));
}

void Internet::inject(Datagram datagram) {
    for (Node* node : nodes_) {
        if (node->endpoint == datagram.to) return node->receive(std::move(datagram));
    }
    for (Node* node : nodes_) {
        if (reports_closed_ports && node->endpoint == datagram.from) return node->handle_port_closed();
    }
}

bool Internet::run_until(const std::function<bool()>& done, Duration limit) {
    constexpr int most_steps_at_one_instant = 100'000;
    const Instant end = now_ + limit;
    for (int steps = 0; !done(); ++steps) {
        Instant next = in_flight_.empty() ? never : in_flight_.begin()->first;
        Node* due = nullptr;
        for (Node* node : nodes_) {
            const Instant deadline = std::min(node->next_timeout(), node->forwarder_.next_timeout());
            if (deadline < next) std::tie(next, due) = std::pair{deadline, node};
        }
        if (next > end) {
            now_ = end;
            return false;
        }
        if (next > now_) steps = 0;
        if (steps > most_steps_at_one_instant) throw std::logic_error{"a timer keeps firing while no time passes"};
        now_ = std::max(now_, next);
        if (due != nullptr && due->forwarder_.next_timeout() <= now_) {
            due->forwarder_.handle_timeout(now_);
            due->drain();
        } else if (due != nullptr) {
            due->handle_timeout();
        } else {
            inject(std::move(in_flight_.extract(in_flight_.begin()).mapped()));
        }
    }
    return true;
}

void Internet::run_for(Duration time) {
    run_until([] { return false; }, time);
}

}  // namespace vpn::test
