// What each check makes of the facts.

#include <algorithm>
#include <cstdlib>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/doctor/findings.hpp"

namespace vpn::doctor {
namespace {

using enum Finding::Status;

/// Beyond the first, one-time codes fail. Beyond the second, the clock is to blame if certificates do.
constexpr UnixTime noticeable_skew = 60;
constexpr UnixTime harmful_skew = UnixTime{24} * 3600;
constexpr double noticeable_loss = 0.04;
constexpr double crippling_loss = 0.15;
/// Beyond this it is likelier that a firewall rations pings.
constexpr double most_credible_ping_loss = 0.7;
constexpr double long_round_trip_ms = 300;
/// The most that outer headers and a cipher add to a packet.
constexpr std::size_t tunnel_overhead = 120;

bool is_about_clock(const std::string& certificate_warning) {
    return certificate_warning.find(" is not valid until ") != std::string::npos;
}

class Checks {
public:
    explicit Checks(const Facts& facts) : facts_{facts} {}

    std::vector<Finding> run() {
        if (!facts_.bad_configuration.empty()) {
            check_ = "configuration";
            complain(fault, facts_.bad_configuration);
            return findings_;
        }
        for (const auto& [name, check] : {std::pair{"clock", &Checks::clock},
                                          {"certificates", &Checks::certificates},
                                          {"firewall", &Checks::firewall},
                                          {"routes", &Checks::routes},
                                          {"reachability", &Checks::reachability},
                                          {"forwarding", &Checks::forwarding},
                                          {"loss", &Checks::loss},
                                          {"dns", &Checks::dns},
                                          {"leaks", &Checks::leaks},
                                          {"mtu", &Checks::mtu},
                                          {"delay", &Checks::delay},
                                          {"offloads", &Checks::offloads}}) {
            check_ = name;
            (this->*check)();
        }
        return findings_;
    }

private:
    /// Once a check has found something, its other remarks are dropped.
    template <typename... Args>
    void say(Finding::Status status, fmt::format_string<Args...> format, Args&&... args) {
        if (status < warning && !findings_.empty() && findings_.back().check == check_) return;
        const std::string text = fmt::format(format, std::forward<Args>(args)...);
        status < warning ? findings_.push_back({check_, status, text}) : complain(status, text);
    }

    /// Cuts at the last clause, so that a stranger whose name is quoted before it cannot word the fix. Two checks quote
    /// no stranger, and their fixes may have several clauses.
    void complain(Finding::Status status, const std::string& complaint) {
        const bool has_long_fix = check_ == "configuration" || check_ == "firewall";
        const std::size_t end = has_long_fix ? complaint.find("; ") : complaint.rfind("; ");
        findings_.push_back({check_, status, complaint.substr(0, end),
                             end == std::string::npos ? "see the logs of both ends" : complaint.substr(end + 2)});
    }

    [[nodiscard]] bool is_measured() const {
        return contact_.line && contact_.line->loss < (subject_.is_running() ? most_credible_ping_loss : 1);
    }
    [[nodiscard]] bool is_over_tcp() const { return subject_.over_tcp || contact_.over_tcp; }
    [[nodiscard]] bool is_unanswered() const { return contact_.line && !is_measured(); }
    [[nodiscard]] bool is_up() const { return subject_.is_connected() && !subject_.device.empty(); }
    void skip_unless_up() { say(skipped, "it needs a connected tunnel with a device here"); }
    void skip_measuring() {
        if (subject_.is_server) return say(skipped, "run `vpn doctor` on a client");
        if (!contact_.untried.empty()) return say(skipped, "{}", contact_.untried);
        say(skipped, "{}", is_up() ? "the far end answers few pings or none" : "it needs a peer that answers");
    }

    void clock() {
        const std::optional<UnixTime> lead = subject_.is_running() ? subject_.peer_clock_lead : contact_.clock_lead;
        if (lead && std::abs(*lead) > noticeable_skew) {
            say(std::abs(*lead) > harmful_skew ? fault : warning,
                "this machine's clock is {} s {} the server's; set whichever is wrong, as with `timedatectl set-ntp "
                "true`",
                std::abs(*lead), *lead > 0 ? "behind" : "ahead of");
        }
        for (const std::string& each : subject_.certificate_warnings.value_or(std::vector<std::string>{})) {
            if (is_about_clock(each)) complain(fault, each);
        }
        lead ? say(ok, "it agrees with the server's")
             : say(skipped, "only a server with tls-auth, tls-crypt or a shared key tells its time");
    }

    void certificates() {
        if (!subject_.certificate_warnings) return say(skipped, "there are none, or the key to them is locked");
        for (const std::string& each : *subject_.certificate_warnings) {
            if (!is_about_clock(each)) complain(each.find(" expired on ") == std::string::npos ? warning : fault, each);
        }
        say(ok, "none runs out within 30 days");
    }

    void firewall() {
        for (const std::string& name : facts_.left_kill_switches) {
            if (!subject_.is_connected())
                say(fault, "the kill switch of '{0}', which is not running, blocks the network; run `vpn down {0}`",
                    name);
        }
        for (const std::string& each : facts_.firewalls) complain(fault, each);
        if (facts_.is_sending_refused) {
            say(fault,
                "this machine's firewall refuses to send into {}; remove the rule, which `nft list ruleset` shows",
                subject_.device);
        } else if (contact_.line && contact_.line->loss == 1) {
            for (const std::string& each : facts_.inward_firewalls) complain(fault, each);
        }
        if (subject_.ports.empty() && !is_up()) return skip_unless_up();
        facts_.sees_firewalls ? say(ok, "no rule was found that stops the tunnel")
                              : say(skipped, "it needs root to read the rules, and they must be in nftables");
    }

    void routes() {
        for (const Way& lan : facts_.lans) {
            const auto covers = [&](const Network& each) { return each.prefix > 0 && each.covers(lan.network); };
            const auto route = std::ranges::find_if(subject_.routes, covers);
            if (route == subject_.routes.end() || subject_.is_full || std::ranges::any_of(subject_.bypassed, covers))
                continue;
            say(route->prefix == lan.network.prefix && subject_.is_connected() ? fault : warning,
                "the tunnel's {} overlaps the local network {} on {}; unless this machine is in that very network, "
                "renumber one of them, or map it with client-nat",
                *route, lan.network, lan.device);
        }
        if (!facts_.sees_routes) return say(skipped, "it needs a connected tunnel that sets its own routes here");
        for (const Way& way : facts_.detours) {
            if (std::ranges::count(facts_.lans, way.network, &Way::network) > 0 && !subject_.is_full) continue;
            say(fault,
                "traffic for {} goes {} and not into the tunnel; remove the route or rule that wins, "
                "which `ip route get {}` shows",
                way.network, way.device.empty() ? "nowhere" : "by " + way.device, way.network.last());
            break;
        }
        say(ok, "they lead into {}", subject_.device);
    }

    void reachability() {
        const std::string_view by = is_over_tcp() ? " over TCP, which is slower than UDP" : "";
        if (!subject_.is_running()) {
            if (!contact_.problem.empty()) return complain(fault, contact_.problem);
            if (!contact_.has_answered) return say(skipped, "{}", contact_.untried);
            return is_measured() ? say(ok, "{} completes a handshake{}; no login was tried", contact_.peer, by)
                                 : say(ok, "{} answers{}; no handshake was tried", contact_.peer, by);
        }
        if (!subject_.is_connected()) {
            if (!subject_.reason.empty()) return complain(fault, subject_.reason);
            return say(fault, "the tunnel is still {}; see its log", subject_.state);
        }
        if (!contact_.has_answered && (is_unanswered() || (subject_.is_tls_client && !is_measured()))) {
            if (!subject_.dials)
                return say(skipped, "{} has gone or ignores pings; run `vpn doctor` there", subject_.peer);
            say(fault, "nothing comes back from {}; check that it runs, and any firewall on the way", subject_.peer);
        }
        if (!subject_.is_server) return say(ok, "connected to {}{}", subject_.peer, by);
        // Anybody can fail a login, so that is no finding.
        say(ok, "it listens; clients connected: {}{}{}", subject_.clients,
            subject_.refusal.empty() ? "" : "; a login has just failed: ", subject_.refusal);
    }

    void forwarding() {
        for (const std::string& each : facts_.unforwarded) complain(fault, each);
        if (subject_.forwarded.empty()) {
            return subject_.is_server
                       ? say(ok, "clients are sent nowhere beyond this host")
                       : say(skipped, "run `vpn doctor` on the server; a branch's machine must forward too");
        }
        subject_.masquerades ? say(ok, "clients are forwarded and masqueraded")
                             : say(ok, "it is on; without `nat`, other hosts need a route back to the clients");
    }

    void loss() {
        if (is_over_tcp()) return say(skipped, "TCP hides it");
        if (!is_measured() && !subject_.loss) return skip_measuring();
        const double lost = std::max(is_measured() ? contact_.line.value().loss : 0, subject_.loss.value_or(0));
        const std::string& peer = subject_.is_running() ? subject_.peer : contact_.peer;
        if (lost < noticeable_loss) return say(ok, "{:.0f}%", 100 * lost);
        say(lost < crippling_loss ? warning : fault,
            "the line to {} loses {:.0f}% of packets; try a cable or another network, and look for a full uplink", peer,
            100 * lost);
    }

    void dns() {
        if (!is_up()) return skip_unless_up();
        for (const Endpoint& server : facts_.failed_name_servers) {
            say(facts_.failed_name_servers.size() == facts_.asked_name_servers.size() ? fault : warning,
                "the DNS server {} resolves no name; check that it runs and can be reached, or name another in {}",
                server.address, subject_.is_server ? "/etc/resolv.conf" : "`dhcp-option DNS`");
        }
        if (is_resolver_outside() && is_resolver_blocked()) {
            say(fault,
                "this machine asks {} for names, and a full tunnel lets no query out to it; add --dhcp-option DNS "
                "ADDRESS",
                facts_.resolver.value().network.address);
        }
        if (!facts_.asked_name_servers.empty()) return say(ok, "{} answers", facts_.asked_name_servers.front().address);
        if (subject_.is_server) return skip_measuring();
        say(skipped, "the tunnel has no DNS server that can be asked in plain DNS");
    }

    [[nodiscard]] bool is_resolver_outside() const {
        return facts_.resolver && facts_.resolver->device != subject_.device;
    }
    [[nodiscard]] bool is_resolver_blocked() const {
        const auto spares = [&](const Network& each) { return each.contains(facts_.resolver.value().network.address); };
        return subject_.is_full && !subject_.lets_queries_out && std::ranges::none_of(subject_.bypassed, spares);
    }

    void leaks() {
        if (!is_up()) return skip_unless_up();
        for (const Way& way : facts_.leaks) {
            say(warning,
                "IPv{0} leaves by {1}, beside the full tunnel; remove the rule or route that wins: see `ip -{0} rule`",
                way.network.address.is_v4() ? 4 : 6, way.device);
        }
        if (!subject_.is_full && (subject_.name_servers.empty() || !subject_.own_domain.empty()))
            return say(ok, "the tunnel is not meant to take all traffic or all names");
        if (!facts_.resolver) return say(skipped, "a local resolver hides where DNS queries go");
        const IpAddress& resolver = facts_.resolver->network.address;
        const bool is_own = std::ranges::count(subject_.name_servers, resolver, &Endpoint::address) > 0;
        if (is_resolver_outside() && !is_resolver_blocked() && (subject_.is_full || !is_own)) {
            say(warning,
                "DNS queries go to {} by {}, outside the tunnel; give the tunnel a DNS server, add "
                "`dns-updown force`, and leave out `bypass-dns`",
                resolver, facts_.resolver->device);
        }
        say(ok, "none");
    }

    void mtu() {
        if (!is_measured()) return skip_measuring();
        const LineMeasure& line = contact_.line.value();
        if (line.tried == 0) return say(skipped, "the line is too lossy or too slow to tell");
        if (line.largest < line.tried) {
            say(warning, "the path loses large packets: {} bytes pass, but not {}; set `tun-mtu {}` at both ends",
                line.largest, line.tried, line.largest - (subject_.is_running() ? 0 : tunnel_overhead));
        }
        if (subject_.path_mtu != 0 && subject_.path_mtu < usual_path_mtu)
            say(ok, "the path takes {} bytes: TCP is fitted, the rest goes in fragments", subject_.path_mtu);
        say(ok, "packets of {} bytes pass", line.largest);
    }

    void delay() {
        if (!is_measured()) return skip_measuring();
        const double round_trip = 1000 * in_seconds(contact_.line.value().round_trip);
        if (round_trip < long_round_trip_ms) return say(ok, "a round trip takes {:.1f} ms", round_trip);
        say(warning, "a round trip takes {:.0f} ms; use a nearer server, or if a transfer fills the line, set `shaper`",
            round_trip);
    }

    void offloads() {
        if (subject_.spurns_offloads) say(warning, "offloads are switched off, which costs speed; remove `no-offload`");
        if (!is_up()) return skip_unless_up();
        if (std::ranges::count(subject_.offloads, "tso") == 0 && !subject_.spurns_offloads)
            say(warning, "the kernel refuses TCP offload on {}, which costs speed; use a newer one", subject_.device);
        say(ok, "{}", join(subject_.offloads, ", "));
    }

    const Facts& facts_;
    const Subject& subject_ = facts_.subject;
    const Contact& contact_ = facts_.contact;
    std::string_view check_;
    std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(const Facts& facts) {
    return Checks{facts}.run();
}

}  // namespace vpn::doctor
