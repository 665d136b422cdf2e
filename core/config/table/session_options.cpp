#include "core/base/format.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr Option role_table[] = {
    {"secret", "FILE [0|1]", in_main | holds_file | live,
     "Use a shared key in place of certificates. With a CBC `cipher` or `none` this is OpenVPN's static-key mode; "
     "otherwise it is the forward-secret mode, which needs `vpn` at both ends.",
     [](Use use) {
         assign_file(use.config.data.secret, use.line);
         if (use.line.has(1)) use.draft.link.key_direction = key_direction(use.line, 1);
     }},
    {"client", "", in_main | needs_handshake, "Be a client: `tls-client` and `pull`."},
    {"pull", "", in_main | needs_handshake, "Take addresses, routes and other settings from the server."},
    {"tls-client", "", in_main | needs_handshake, "Be the end that starts the TLS handshake."},
    {"tls-server", "", in_main | needs_handshake, "Be the end that answers the TLS handshake."},
    {"mode", "p2p|server", in_main, "Serve one peer (default) or many.",
     [](Use use) {
         use.draft.server.multi_client = use.line.one_of(0, {"p2p", "server"}) == 1;
     }},
};

void read_keepalive(Use use) {
    const Seconds interval = use.line.seconds(0);
    const Seconds timeout = use.line.seconds(1);
    if (timeout > 0s && timeout < 2 * interval) {
        throw use.line.bad_value(1, "is less than twice the interval", "try keepalive 10 60");
    }
    use.draft.keepalive = {interval, timeout};
    use.config.liveness.ping = interval;
    use.config.liveness.ping_timeout = timeout;
    use.config.liveness.exit_on_ping_timeout = false;
}

void read_ping_timeout(Use use) {
    use.config.liveness.ping_timeout = use.line.seconds(0);
    use.config.liveness.exit_on_ping_timeout = use.line.name == "ping-exit";
}

void read_inactive(Use use) {
    use.config.liveness.inactive_bytes = use.line.has(1) ? use.line.number<std::uint64_t>(1) : 0;
    use.config.liveness.inactive = use.line.seconds(0);
}

constexpr Traits is_timer = pushable | in_client_file;

constexpr Option liveness_table[] = {
    {"keepalive", "INTERVAL TIMEOUT", pushable | new_clients,
     "Send a ping each INTERVAL, and reconnect after TIMEOUT seconds of silence (default `10 60` with a forward-secret "
     "`secret`, else off). A server pushes both, and itself waits twice as long.",
     read_keepalive},
    {"ping", "SECONDS", is_timer | new_clients, "Send a ping when nothing else was sent for this long; 0 is off.",
     [](Use use) { use.config.liveness.ping = use.line.seconds(0); }},
    {"ping-restart", "SECONDS", is_timer | new_clients, "Reconnect when nothing arrives for this long.",
     read_ping_timeout},
    {"ping-exit", "SECONDS", is_timer | new_clients, "Exit when nothing arrives for this long.", read_ping_timeout},
    {"ping-timer-rem", "", is_timer | new_clients,
     "Run the timer of `ping-restart` or `ping-exit` only once the peer's address is known.",
     [](Use use) { use.config.liveness.timer_needs_peer = true; }},
    {"inactive", "SECONDS [BYTES]", is_timer | live, "End the session when no more than BYTES pass in this time.",
     read_inactive},
    {"session-timeout", "SECONDS", is_timer | live, "End the session at this age.",
     [](Use use) { use.config.liveness.session_timeout = use.line.seconds(0); }},
    {"explicit-exit-notify", "[COUNT]", per_link | in_push | live,
     "Tell a UDP peer when leaving. A server does so by default; with 2 it sends clients to their next remote.",
     [](Use use) { use.draft.link.exit_notify = use.line.has(0) ? use.line.number(0, 0, 100) : 1; }},
};

void read_pull_filter(Use use) {
    using Action = PullFilter::Action;
    const auto action = use.line.choice<Action>(
        0, {{"accept", Action::accept}, {"ignore", Action::ignore}, {"reject", Action::reject}});
    use.config.pull.filters.push_back({action, use.line.text(1)});
}

void read_protocol_flags(Use use) {
    PushedConfig& pushed = use.config.pushed;
    const std::map<std::string_view, bool*> features{{"tls-ekm", &pushed.key_exporter},
                                                     {"cc-exit", &pushed.control_exit},
                                                     {"dyn-tls-crypt", &pushed.dynamic_tls_crypt},
                                                     {"aead-epoch", &pushed.epoch_format},
                                                     {"vpn-line", &pushed.line_reports}};
    for (const std::string& flag : use.line.args) {
        if (features.contains(flag)) {
            *features.at(flag) = true;
        } else {
            use.draft.note(use.line.name, fmt::format("the unknown flag {} is ignored", in_quotes(flag)));
        }
    }
}

constexpr Option push_table[] = {
    {"pull-filter", "accept|ignore|reject PREFIX", in_main,
     "Accept or ignore the pushed options that start with this text, or `reject` the whole connection. The first match "
     "wins.",
     read_pull_filter},
    {"route-nopull", "", in_main, "Ignore the routes, redirection, DNS settings and `client-nat` that a server pushes.",
     [](Use use) { use.config.pull.take_routes = false; }},
    {"allow-pull-fqdn", "", in_main, "Let pushed routes name hosts.",
     [](Use use) { use.config.pull.allow_hostnames = true; }},
    {"peer-id", "NUMBER", in_push | is_vital, "In a server's push, the number that marks this client's packets.",
     [](Use use) { use.config.pushed.peer_id = use.line.number<std::uint32_t>(0, 0, no_peer_id); }},
    {"protocol-flags", "[FLAG...]", in_push, "In a server's push, the protocol features that both ends have.",
     read_protocol_flags},
    {"key-derivation", "tls-ekm", in_push | is_vital, "In a server's push: derive data keys with the TLS exporter.",
     [](Use use) { use.config.pushed.key_exporter = use.line.keyword(0, "tls-ekm"); }},
    {"push-continuation", "1|2", in_push,
     "In a server's long push, 2 marks a part that more will follow, and 1 the last."},
};

}  // namespace

const Subject role_options{"Mode and role", role_table};
const Subject liveness_options{"Liveness", liveness_table};
const Subject push_options{"Pushed options", push_table};

}  // namespace vpn::options
