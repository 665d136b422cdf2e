#pragma once

#include "core/status/dialogue.hpp"

namespace vpn {

/// Prometheus' text format. The only label that comes from a peer is a connected client's name.
std::string format_metrics(const TunnelReport& report);

/// Answers one HTTP request for /metrics.
class MetricsDialogue final : public Dialogue {
public:
    MetricsDialogue(const ControlledProcess& tunnel, Caller& caller) : tunnel_{tunnel}, caller_{caller} {}

    void handle_line(std::string_view line) override;

private:
    void answer();
    void respond(std::string_view status, std::string_view body);

    const ControlledProcess& tunnel_;
    Caller& caller_;
    std::string request_line_;
    int lines_ = 0;
};

}  // namespace vpn
