#include "core/status/metrics.hpp"

#include <map>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/base/version.hpp"

namespace vpn {
namespace {

constexpr int most_request_lines = 100;

std::string metric_label(std::string_view name, std::string_view value) {
    std::string text = fmt::format("{}=\"", name);
    for (const char letter : printable(value)) {
        if (letter == '"' || letter == '\\') text += '\\';
        text += letter;
    }
    return text + '"';
}

class MetricsWriter {
public:
    /// Starts a metric. By Prometheus' convention the name tells a counter from a gauge.
    MetricsWriter& metric(std::string_view name, std::string_view help) {
        name_ = name;
        text += fmt::format("# HELP vpn_{0} {1}\n# TYPE vpn_{0} {2}\n", name, help,
                            name.ends_with("_total") ? "counter" : "gauge");
        return *this;
    }
    void value(auto number) { value("", number); }
    void value(std::string_view labels, auto number) {
        text += fmt::format("vpn_{}{} {}\n", name_, labels.empty() ? "" : fmt::format("{{{}}}", labels), number);
    }
    void directions(std::uint64_t received, std::uint64_t sent) {
        value(metric_label("direction", "received"), received);
        value(metric_label("direction", "sent"), sent);
    }

    std::string text;

private:
    std::string_view name_;
};

/// A CA and its successor may share a subject, and a series may appear only once: the later date is the one to watch.
std::map<std::string, UnixTime> latest_expiries(const TunnelReport& report) {
    std::map<std::string, UnixTime> latest;
    for (const crypto::Expiry& expiry : report.expiries) {
        latest[expiry.what] = std::max(latest[expiry.what], expiry.when);
    }
    return latest;
}

std::string client_labels(const ClientReport& client) {
    return fmt::format("{},id=\"{}\"", metric_label("client", client.name), client.id);
}

/// A series for the tunnel's one peer or for each client, where the value is known.
void write_line_metrics(MetricsWriter& out, const TunnelReport& report) {
    std::vector<std::pair<std::string, const LineStats*>> lines{{"", &report.line}};
    for (const ClientReport& client : report.clients) lines.emplace_back(client_labels(client), &client.line);
    out.metric("rtt_seconds", "The smoothed round trip to the peer.");
    for (const auto& [labels, line] : lines) {
        if (line->round_trip_ms) out.value(labels, *line->round_trip_ms / 1000);
    }
    out.metric("loss_ratio", "The share of recent tunnel packets that were lost, before any repair.");
    for (const auto& [labels, line] : lines) {
        const std::string first = labels.empty() ? "" : labels + ",";
        if (line->loss_in) out.value(first + metric_label("direction", "received"), *line->loss_in);
        if (line->loss_out) out.value(first + metric_label("direction", "sent"), *line->loss_out);
    }
}

}  // namespace

std::string format_metrics(const TunnelReport& report) {
    const Traffic& traffic = report.traffic;
    MetricsWriter out;
    out.metric("info", "The tunnel's name and role, and the program's version.")
        .value(join({metric_label("name", report.name), metric_label("role", name_of(report.kind)),
                     metric_label("version", version())},
                    ","),
               1);
    out.metric("connected", "1 while a client is connected or a server listens.")
        .value(report.state == TunnelState::connected ? 1 : 0);
    out.metric("state_timestamp_seconds", "When the state last changed.").value(report.state_since);
    out.metric("clients", "Clients that are connected to this server.").value(report.client_count);
    out.metric("failed_logins_total", "Clients that this server has refused.").value(report.failed_logins.count);
    out.metric("link_bytes_total", "Bytes of tunnel packets on the network.")
        .directions(traffic.bytes_in, traffic.bytes_out);
    out.metric("link_packets_total", "Tunnel packets on the network.")
        .directions(traffic.packets_in, traffic.packets_out);
    out.metric("payload_bytes_total", "Bytes of the packets that the tunnel carried.")
        .directions(traffic.inner_bytes_in, traffic.inner_bytes_out);
    out.metric("dropped_packets_total", "Packets dropped, by reason.");
    for (const DropCount& drop : report.all_drops()) out.value(metric_label("reason", drop.reason), drop.packets);
    out.metric("denied_packets_total", "A connected client's packets that its access rules have refused.");
    for (const ClientReport& client : report.clients) {
        if (const auto denied = client.traffic.dropped(Drop::denied)) out.value(client_labels(client), denied);
    }
    out.metric("repaired_packets_total", "Packets that were lost on the way here, and recovered.")
        .value(traffic.packets_repaired);
    write_line_metrics(out, report);
    out.metric("offload", "1 for each kernel offload that is in force.");
    for (const std::string& offload : report.offloads) out.value(metric_label("name", offload), 1);
    out.metric("expiry_timestamp_seconds", "When a certificate or CRL of this end runs out.");
    for (const auto& [what, when] : latest_expiries(report)) out.value(metric_label("what", what), when);
    return std::move(out.text);
}

void MetricsDialogue::handle_line(std::string_view line) {
    if (++lines_ == 1) {
        request_line_ = line;
    } else if (line.empty()) {
        answer();
    } else if (lines_ > most_request_lines) {
        respond("431 Request Header Fields Too Large", "Too many headers.\n");
    }
}

void MetricsDialogue::answer() {
    const std::vector<std::string_view> words = split(request_line_, ' ');
    if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) {
        respond("400 Bad Request", "This port speaks HTTP/1.1.\n");
    } else if (words[0] != "GET" && words[0] != "HEAD") {
        respond("405 Method Not Allowed", "Use GET.\n");
    } else if (cut(words[1], '?').first != "/metrics") {
        respond("404 Not Found", "The metrics are at /metrics.\n");
    } else {
        respond("200 OK", format_metrics(tunnel_.report(true)));
    }
}

void MetricsDialogue::respond(std::string_view status, std::string_view body) {
    caller_.send(
        fmt::format("HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
                    "Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
                    status, body.size(), request_line_.starts_with("HEAD ") ? "" : body));
    caller_.hang_up();
}

}  // namespace vpn
