#include <algorithm>
#include <asio/io_context.hpp>
#include <list>
#include <tuple>

#include "app/doctor/gathering.hpp"
#include "app/tunnel/data_plane.hpp"
#include "app/tunnel/resolver.hpp"
#include "core/base/format.hpp"
#include "core/doctor/trial.hpp"
#include "core/tunnel/address_book.hpp"
#include "core/tunnel/dial.hpp"
#include "platform/clock.hpp"
#include "platform/helper/host.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

using doctor::Contact;

constexpr std::size_t most_remotes_tried = 8;
constexpr std::size_t most_addresses_tried = 16;
/// For the name and a first answer together.
constexpr Duration patience_for_answer = 7s;

/// One address of one remote, over the same kind of link as a tunnel would have.
class Approach {
public:
    Approach(asio::io_context& io, platform::Host& host, const std::shared_ptr<const Config>& config, const Keys& keys,
             const effect::OpenLink& order, Contact& contact)
        : order_{order},
          contact_{contact},
          plane_{io, host, config, [this](const Input& input) { handle(input); }},
          wiring_{*config, keys, plane_.switchboard(), plane_.engine().transmitter(), platform::to_unix_time({})} {
        contact_.problem = cannot_reach("no answer; check the address and any firewall on the way");
        const platform::Fd socket = host.open(request::OpenSockets{{.local = order.local}});
        if (!platform::connect_udp(socket.get(), order.first_hop)) {
            contact_.end(cannot_reach("there is no route to it; check that this machine is on a network"));
        } else if (config->mode == Mode::static_key) {
            contact_ = {.untried = "a packet under a static key would displace whoever uses it now", .is_over = true};
        } else {
            plane_.open_link(order);
        }
    }

    void tick() {
        if (trial_) trial_->tick(platform::now());
    }

private:
    [[nodiscard]] std::string cannot_reach(std::string_view why) const {
        return fmt::format("cannot reach {}: {}", contact_.peer, why);
    }

    void handle(const Input& input) {
        if (contact_.is_over) return;
        if (const auto* up = std::get_if<input::LinkUp>(&input)) {
            path_ = up->path;
            trial_.emplace(wiring_, order_.entry, path_, contact_.untried.empty(), contact_, platform::now());
        } else if (const auto* packet = std::get_if<input::Packet>(&input)) {
            if (trial_ && (order_.to.link.may_float || packet->path.same_peer(path_)))
                trial_->handle_packet(packet->bytes, platform::now());
        } else if (const auto* failure = std::get_if<input::LinkFailed>(&input)) {
            contact_.end(cannot_reach(failure->error.what()));
            if (failure->cause == input::LinkFailed::Cause::login_needed)
                contact_ = {.untried = "the proxy asks for a login", .is_over = true};
        } else if (std::holds_alternative<input::LinkDown>(input)) {
            contact_.end(
                fmt::format("{} closed the connection; see its log, and check {}", contact_.peer,
                            contact_.has_answered ? "our certificate" : key_advice(wiring_.config, order_.entry)));
        } else if (std::holds_alternative<input::PortClosed>(input) && !contact_.has_answered) {
            contact_.end(
                cannot_reach("the UDP port is closed; check the port and --proto, and that the server is running"));
        }
    }

    effect::OpenLink order_;
    Contact& contact_;
    DataPlane plane_;
    Peering::Wiring wiring_;
    Path path_;
    std::optional<doctor::Trial> trial_;
};

}  // namespace

void probe_remotes(doctor::Facts& facts, platform::Host& host, const std::shared_ptr<const Config>& config,
                   const Keys& keys, Instant deadline) {
    asio::io_context io{1};
    std::vector<std::list<Contact>> contacts(std::min(config->connections.size(), most_remotes_tried));
    std::list<Approach> approaches;
    const std::string untried = facts.contact.untried;
    Resolver resolver{
        io, host, [&](const input::Resolved& found) {
            const auto entry = static_cast<std::size_t>(found.ticket);
            const ConnectionConfig& to = config->connections.at(entry);
            std::list<Contact>& own = contacts.at(entry);
            own.front().end(
                fmt::format("cannot resolve '{}': {}; check the name and this machine's DNS", first_hop_name(to),
                            found.problem.empty() ? "it has no address that is left to try" : found.problem));
            for (const IpAddress& address : found.addresses) {
                if (approaches.size() == most_addresses_tried || to.family.value_or(address.family) != address.family)
                    continue;
                // From any port, since a live tunnel may have the one that the profile names.
                effect::OpenLink order{entry, to, {address, to.proxy ? to.proxy->port : to.port}, {{address.family}}};
                if (to.proxy && to.proxy->auth != ProxyConfig::Auth::on_demand_no_cleartext)
                    order.proxy_login = to.proxy->login;
                const Contact fresh{.peer = order.first_hop.to_string(), .untried = untried};
                approaches.emplace_back(io, host, config, keys, order, *own.insert(std::prev(own.end()), fresh));
            }
        }};
    for (std::size_t entry = 0; entry < contacts.size(); ++entry) {
        const ConnectionConfig& to = config->connections[entry];
        contacts[entry].push_back(
            {.problem = fmt::format("cannot resolve '{}': DNS does not answer; check this machine's DNS",
                                    first_hop_name(to))});
        resolver.start({entry, first_hop_name(to)});
    }

    const Instant answer_due = platform::now() + patience_for_answer;
    const auto progress = [](const Contact& each) {
        return std::tuple{each.problem.empty(), each.has_answered, each.is_over && each.problem.empty()};
    };
    tick_until(io, deadline, [&] {
        for (Approach& approach : approaches) approach.tick();
        bool has_hope = false;
        const Contact* best = &contacts.front().front();
        // A tunnel would use the first that works, however soon the trial of a later one is over.
        const Contact* first_working = nullptr;
        for (const std::list<Contact>& own : contacts) {
            for (const Contact& each : own) {
                has_hope = has_hope || (!each.is_over && (each.has_answered || platform::now() < answer_due));
                if (progress(each) > progress(*best)) best = &each;
                if (first_working == nullptr && each.has_answered && (!each.is_over || each.problem.empty()))
                    first_working = &each;
            }
        }
        facts.contact = *best;
        return has_hope && !(first_working != nullptr && first_working->is_over);
    });
}

}  // namespace vpn::app
