#include "tests/unit/support/simulation/slow_line.hpp"

#include <cmath>

namespace vpn::test {
namespace {

constexpr std::size_t transfer_packet_size = 1400;
constexpr std::size_t flow_at = ipv4::source + 3, number_at = ipv4::header_size, time_at = number_at + 4;

}  // namespace

/// It sends nothing twice, and its acknowledgements take only the line's delay.
class SlowLine::Cubic {
public:
    Cubic(SlowLine& line, Flow& flow, bool through_tunnel)
        : line_{line}, flow_{flow}, through_tunnel_{through_tunnel} {}

    void acknowledge(std::uint32_t number, Duration delay) {
        if (in_flight_.erase(number) == 0) return;
        last_heard_ = line_.now_;
        grow(delay);
        while (!in_flight_.empty() && *in_flight_.begin() + 8 < number) {
            if (in_flight_.extract(in_flight_.begin()).value() >= recovered_at_) back_off();
        }
        fill();
    }

    void check_silence() {
        if (line_.now_ - last_heard_ < 1s) return;
        if (!std::exchange(in_flight_, {}).empty()) back_off();
        last_heard_ = line_.now_;
        fill();
    }

private:
    void grow(Duration delay) {
        if (starting_) {
            ++window_;
            late_in_a_row_ = delay > 8ms + line_.spec.jitter ? late_in_a_row_ + 1 : 0;
            if (late_in_a_row_ == 32) begin_epoch(window_);
            return;
        }
        const double past_peak = in_seconds(line_.now_ - epoch_) - seconds_to_peak_;
        window_ += std::clamp(peak_ + 0.4 * std::pow(past_peak, 3) - window_, 0.53, window_ / 2) / window_;
    }

    void back_off() {
        recovered_at_ = flow_.sent;
        begin_epoch(std::exchange(window_, std::max(0.7 * window_, 2.0)));
    }

    void begin_epoch(double peak) {
        starting_ = false;
        peak_ = peak;
        epoch_ = line_.now_;
        seconds_to_peak_ = std::cbrt((peak - window_) / 0.4);
    }

    void fill() {
        while (static_cast<double>(in_flight_.size()) < window_) {
            in_flight_.insert(flow_.sent);
            line_.send(flow_, transfer_packet_size, through_tunnel_);
        }
    }

    SlowLine& line_;
    Flow& flow_;
    bool through_tunnel_;
    std::set<std::uint32_t> in_flight_;
    double window_ = 10;
    bool starting_ = true;
    int late_in_a_row_ = 0;
    std::uint32_t recovered_at_ = 0;
    double peak_ = 0;
    double seconds_to_peak_ = 0;
    Instant epoch_{};
    Instant last_heard_{};
};

Duration SlowLine::Flow::delay_of(double share) const {
    std::vector<Duration> sorted = delays;
    std::ranges::sort(sorted);
    return sorted.at(static_cast<std::size_t>(share * static_cast<double>(sorted.size() - 1)));
}

SlowLine::SlowLine(const LineSpec& line, unsigned seed, const LineSettings& near_settings,
                   const LineSettings& far_settings)
    : spec{line},
      ends{{.line_reports = true, .line = near_settings}, {.line_reports = true, .line = far_settings}},
      random_{seed} {
    ends.far.forwarder.set_merging({});
    // Stands for a transfer's handshake, by which the ends have met.
    const double loss = std::exchange(spec.loss, 0);
    start_stream(20ms);
    run_for(2 * (spec.round_trip + spec.jitter));
    spec.loss = loss;
}

void SlowLine::send(Flow& flow, std::size_t size, bool through_tunnel) {
    Buffer packet(size);
    store32(packet.data(), 0x45000000 | static_cast<std::uint32_t>(size));
    for (const Flow& earlier : flows_) {
        if (&earlier == &flow) break;
        ++packet[flow_at];
    }
    store32(&packet[number_at], flow.sent++);
    store64(&packet[time_at], static_cast<std::uint64_t>(now_.time_since_epoch().count()));
    if (through_tunnel) return pass_on(ends.near, ends.near.send_inner(packet));
    carry(out, size, [this, packet] { arrive(packet); });
}

void SlowLine::arrive(Bytes packet) {
    Flow& flow = *std::next(flows_.begin(), packet[flow_at]);
    flow.arrived.push_back(load32(&packet[number_at]));
    flow.delays.push_back(now_ - Instant{Duration{load64(&packet[time_at])}} - spec.round_trip / 2);
    if (flow.on_arrival) flow.on_arrival(flow.arrived.back(), flow.delays.back());
}

void SlowLine::carry(Lane& lane, std::size_t size, std::function<void()> arrival) {
    constexpr std::size_t outer_headers = 42;
    ++lane.packets;
    lane.bytes += size;
    lane.largest = std::max(lane.largest, size);
    if (lane.free_at > now_ + spec.queue) return;
    const double microseconds = static_cast<double>(8 * (size + outer_headers)) / spec.mbit;
    lane.free_at = std::max(lane.free_at, now_) + Duration{std::lround(microseconds)};

    const double in_burst = spec.burst > 1 ? 1 - 1 / spec.burst : spec.loss;
    lane.losing = chance(lane.losing ? in_burst : spec.loss * (1 - in_burst) / (1 - spec.loss));
    if (lane.losing) return;
    const Duration jitter{random_() % (spec.jitter.count() + 1)};
    lane.last_arrival =
        std::max(lane.last_arrival, (spec.policed ? now_ : lane.free_at) + spec.round_trip / 2 + jitter);
    at(lane.last_arrival + (chance(spec.reordering) ? 3ms : 0ms), std::move(arrival));
}

void SlowLine::pass_on(DataPlane& from, Packets packets) {
    const bool is_near = &from == &ends.near;
    DataPlane& to = is_near ? ends.far : ends.near;
    for (Buffer& packet : packets) {
        const std::size_t size = packet.size();
        carry(is_near ? out : back, size,
              [this, &to, packet = std::move(packet)] { pass_on(to, to.receive({packet})); });
    }
    from.device.writes.clear();
    for (const Buffer& packet : from.take_delivered()) arrive(packet);
}

SlowLine::Flow& SlowLine::start_transfer(bool through_tunnel) {
    Flow& flow = flows_.emplace_back();
    const auto sender = std::make_shared<Cubic>(*this, flow, through_tunnel);
    flow.on_arrival = [this, sender](std::uint32_t number, Duration delay) {
        at(now_ + spec.round_trip / 2, [=] { sender->acknowledge(number, delay); });
    };
    for (Duration time{}; time < 60s; time += 500ms) at(now_ + time, [sender] { sender->check_silence(); });
    return flow;
}

SlowLine::Flow& SlowLine::start_stream(Duration length, Duration interval, std::size_t size) {
    Flow& flow = flows_.emplace_back();
    for (Duration time{}; time < length; time += interval)
        at(now_ + time, [this, &flow, size] { send(flow, size, true); });
    return flow;
}

void SlowLine::run_for(Duration time) {
    for (const Instant end = now_ + time;;) {
        const Instant next_event = events_.empty() ? never : events_.begin()->first;
        const Instant near_due = ends.near.forwarder.next_timeout();
        const Instant far_due = ends.far.forwarder.next_timeout();
        now_ = ends.near.now = ends.far.now = std::max(now_, std::min({next_event, near_due, far_due, end}));
        if (now_ == end) return;
        if (next_event <= now_) {
            events_.extract(events_.begin()).mapped()();
        } else {
            DataPlane& due = near_due <= now_ ? ends.near : ends.far;
            pass_on(due, due.handle_timeout());
        }
    }
}

double SlowLine::share_of(const Flow& transfer, Duration time) {
    const std::size_t before = transfer.arrived.size();
    run_for(time);
    const auto bits = static_cast<double>(8 * transfer_packet_size * (transfer.arrived.size() - before));
    return bits / static_cast<double>(time.count()) / spec.mbit;
}

}  // namespace vpn::test
