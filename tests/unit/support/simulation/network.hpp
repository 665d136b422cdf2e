#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "core/config/keys.hpp"
#include "core/data/forwarder.hpp"
#include "core/data/switchboard.hpp"

/// Whole tunnels in one thread: real protocol code and real TLS, on a network and a clock that the test plays.
namespace vpn::test {

struct Datagram {
    Endpoint from;
    Endpoint to;
    Buffer bytes;

    [[nodiscard]] Opcode opcode() const { return opcode_of(bytes.at(0)); }
    [[nodiscard]] bool is_data() const { return opcode() == Opcode::data_v1 || opcode() == Opcode::data_v2; }
};

/// A configuration and its keys, from flags that may name these files: key, other-key, ca.crt, v2-server.key,
/// v2-client.key, crl.pem, token.key, login, included, and NAME.crt and NAME.key for server, gateway, alice, bob,
/// expired and stranger.
struct Profile {
    explicit Profile(std::string_view flags);
    Profile(const char* flags) : Profile{std::string_view{flags}} {}
    Profile(const std::string& flags) : Profile{std::string_view{flags}} {}

    std::shared_ptr<const Config> config;
    std::shared_ptr<const Keys> keys;
};

inline const std::string tls_server =
    "--server 10.8.0.0 255.255.0.0 --topology subnet --keepalive 10 60 --ca ca.crt "
    "--cert server.crt --key server.key --dh none ";
/// Throws ConfigError.
Config simulated_config(std::string_view flags);
std::string tls_client(std::string_view name = "alice");
/// The CRL that revokes this one of the names above.
crypto::Revocations revocation_of(const std::string& name);

IpAddress ip(std::string_view text);
inline const Endpoint server_endpoint{ip("192.0.2.1"), 1194};

class Internet;

/// One machine, with a data plane.
class Node : public Transmitter, DeviceWriter, ControlSink {
public:
    Node(Internet& internet, const Endpoint& at, Profile its_profile);
    ~Node() override;

    /// An inner packet, as if it had been read from the device.
    void send_inner(const IpAddress& source, const IpAddress& destination, std::size_t size = 100);
    void send_inner(Bytes packet);
    void receive(Datagram datagram);
    void receive(const Arrival& arrival);
    SendResult send(const Path& path, std::span<const Run> runs) override;

    virtual void handle_port_closed() {}
    virtual void handle_timeout() = 0;
    [[nodiscard]] virtual Instant next_timeout() const = 0;

    Endpoint endpoint;
    Profile profile;
    Switchboard switchboard;
    std::size_t delivered = 0;  ///< inner packets written to the device

protected:
    virtual void handle_packet(const Path& path, Bytes packet) = 0;
    virtual void handle_notice(const Notice& notice) = 0;
    [[nodiscard]] Instant now() const;
    [[nodiscard]] static Path path_to(const Endpoint& remote) { return {1, Transport::udp, remote}; }

private:
    friend class Internet;

    std::size_t write(std::span<const DevicePacket> packets) override;
    void control_packet(const Path& path, Bytes packet) override;
    void notice(Notice notice) override;
    void drain();

    Internet& internet_;
    Forwarder forwarder_;
    std::vector<std::pair<Path, Buffer>> control_packets_;
    std::vector<Notice> notices_;
};

class Internet {
public:
    explicit Internet(unsigned seed = 1);
    ~Internet();

    /// Sends a datagram as a node would, through the tap and the faults.
    void send(Datagram datagram);
    /// Delivers one at once and untouched.
    void inject(Datagram datagram);
    /// False if the time ran out first.
    bool run_until(const std::function<bool()>& done, Duration limit = 30s);
    void run_for(Duration time);
    /// As after a suspend: the time passes, and no timer fires until it has.
    void skip(Duration time) { now_ += time; }

    [[nodiscard]] Instant now() const { return now_; }
    [[nodiscard]] bool logged(std::string_view part) const { return log.find(part) != std::string::npos; }

    bool reports_closed_ports = false;  ///< as ICMP does, where no node is
    double loss = 0;
    double duplication = 0;
    Duration delay = 10ms;
    Duration jitter = 0ms;
    /// Sees each datagram first; it may change it, or drop it by returning false.
    std::function<bool(Datagram&)> tap;
    std::string log;

private:
    friend class Node;
    bool chance(double probability);

    Instant now_{1h};
    std::mt19937 random_;
    std::vector<Node*> nodes_;
    std::multimap<Instant, Datagram> in_flight_;
};

}  // namespace vpn::test
