#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/error.hpp"
#include "core/status/dialogue.hpp"

namespace vpn::test {

/// A connected server with the clients alice (id 7) and bob (id 8), which records what it is asked to do.
class FakeProcess final : public ControlledProcess {
public:
    FakeProcess();

    [[nodiscard]] TunnelReport report(bool with_clients) const override;
    void reload() override;
    bool kick(std::uint64_t client_id, bool halt) override;
    void signal(Signal signal) override { signals.push_back(signal); }
    [[nodiscard]] Tuning tuning() const override { return tuned; }
    void tune(const Tuning& tuning) override { tuned = tuning; }
    void forget_passwords() override { ++forgettings; }
    [[nodiscard]] std::span<const ConnectionConfig> remotes() const override { return connections; }
    void answer(const DialAnswer& answer) override { answers.push_back(answer); }
    [[nodiscard]] UnixTime unix_now() const override { return 5000; }
    [[nodiscard]] std::string local_time(UnixTime time) const override { return "T" + std::to_string(time); }

    /// Makes it a client of 192.0.2.1:1194.
    void become_client();

    TunnelReport tunnel;
    std::optional<Error> reload_error;
    int reloads = 0;
    std::vector<std::uint64_t> kicked;
    std::vector<Signal> signals;
    Tuning tuned;
    int forgettings = 0;
    std::vector<ConnectionConfig> connections{{"a.test"}, {"b.test", 443, Transport::tcp, Family::v6}};
    std::vector<DialAnswer> answers;
};

class RecordingCaller final : public Caller {
public:
    void send(std::string text) override { received += text; }
    void hang_up() override { hung_up = true; }
    void hang_up_at_exit() override { waits_for_exit = true; }
    void allow_to_stay() override { may_stay = true; }

    std::string take() { return std::exchange(received, {}); }

    std::string received;
    bool hung_up = false;
    bool waits_for_exit = false;
    bool may_stay = false;
};

}  // namespace vpn::test
