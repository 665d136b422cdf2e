#include "core/status/metrics.hpp"
#include "core/base/format.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "tests/unit/support/fake_process.hpp"

namespace vpn::test {
namespace {

std::string scrape_with(const std::vector<std::string>& lines) {
    const FakeProcess process;
    RecordingCaller caller;
    MetricsDialogue dialogue{process, caller};
    for (const std::string& line : lines) {
        if (!caller.hung_up) dialogue.handle_line(line);
    }
    CHECK(caller.hung_up == !caller.received.empty());
    CHECK_FALSE(caller.may_stay);
    return caller.received;
}

}  // namespace

TEST_CASE("metrics carry the counters, and no series for what is not known") {
    const std::string text = format_metrics(FakeProcess{}.tunnel);
    for (const char* line : {"\nvpn_clients 2\n", "\nvpn_link_bytes_total{direction=\"sent\"} 4000\n",
                             "\nvpn_dropped_packets_total{reason=\"replayed\"} 5\n",
                             "\nvpn_dropped_packets_total{reason=\"forged\"} 0\n"}) {
        CHECK(text.find(line) != std::string::npos);
    }
    CHECK(text.find("alice") == std::string::npos);
}

TEST_CASE("metrics give the line to the one peer, or to each client") {
    TunnelReport report{.line = {.round_trip_ms = 30, .loss_in = 0.25}};
    report.clients.push_back({.id = 7, .name = "a\"b", .line = {.loss_out = 0.5}});
    const std::string text = format_metrics(report);
    CHECK(text.find("\nvpn_rtt_seconds 0.03\n#") != std::string::npos);
    CHECK(text.find("\nvpn_loss_ratio{direction=\"received\"} 0.25\n"
                    "vpn_loss_ratio{client=\"a\\\"b\",id=\"7\",direction=\"sent\"} 0.5\n#") != std::string::npos);
}

TEST_CASE("metric labels are escaped, and no series appears twice") {
    FakeProcess process;
    process.tunnel.expiries = {{"a\"b\n", 10}, {"a\"b\n", 20}};
    const std::string text = format_metrics(process.tunnel);
    CHECK(text.substr(text.rfind("gauge\n")) == "gauge\nvpn_expiry_timestamp_seconds{what=\"a\\\"b\\\\x0a\"} 20\n");
}

TEST_CASE("only a complete GET or HEAD of /metrics is served") {
    CHECK(scrape_with({"GET /metrics HTTP/1.1", "Host: x"}).empty());
    const std::string body = format_metrics(FakeProcess{}.tunnel);
    const std::string head = scrape_with({"HEAD /metrics HTTP/1.0", ""});
    CHECK(head.starts_with("HTTP/1.1 200"));
    CHECK(head.find(fmt::format("Content-Length: {}\r\n", body.size())) != std::string::npos);
    CHECK(scrape_with({"GET /metrics?a=b HTTP/1.1", "Host: x", ""}) == head + body);
    CHECK(scrape_with({"GET / HTTP/1.1", ""}).starts_with("HTTP/1.1 404"));
    CHECK(scrape_with({"POST /metrics HTTP/1.1", ""}).starts_with("HTTP/1.1 405"));
    CHECK(scrape_with({"status", ""}).starts_with("HTTP/1.1 400"));
    CHECK(scrape_with(std::vector<std::string>(200, "GET /metrics HTTP/1.1")).starts_with("HTTP/1.1 431"));
}

}  // namespace vpn::test
