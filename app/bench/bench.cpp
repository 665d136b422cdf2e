#include "app/bench/bench.hpp"

#include <unistd.h>

#include "app/bench/testbed.hpp"
#include "core/base/format.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace bench {
namespace {

/// Says what is being measured: on a terminal in one line that results overwrite, elsewhere in a line for each row.
class Progress {
public:
    Progress(std::size_t row, std::size_t rows, const Case& what, int steps)
        : label_{fmt::format("[{}/{}] {}", row + 1, rows, what.name)}, steps_{steps} {
        show(label_ + (on_terminal_ ? "" : "\n"));
    }
    ~Progress() {
        if (on_terminal_) show(erase_line);
    }

    void step() {
        if (on_terminal_) show(fmt::format("{}{} {}%", erase_line, label_, 100 * ++done_ / steps_));
    }

private:
    static constexpr std::string_view erase_line = "\r\033[K";
    static void show(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

    bool on_terminal_ = ::isatty(STDERR_FILENO) == 1;
    std::string label_;
    int steps_;
    int done_ = 0;
};

Duration duration_of(double seconds) {
    return std::chrono::duration_cast<Duration>(std::chrono::duration<double>{seconds});
}

void measure_row(Row& row, const BenchOptions& options, unsigned cpu_count, Progress& progress) {
    constexpr std::size_t bulk_write = 128 << 10;
    constexpr std::size_t small_request = 64;
    const Case& what = row.what;
    const Testbed testbed{what};
    CompetingLoad load{what.competing_load ? cpu_count : 0};
    const Buffer payload = make_payload(what.payload, bulk_write);

    // Requests go first: on a slow link, a transfer leaves a queue behind.
    std::vector<double> round_trips, request_costs;
    for (int run = 0; run < options.runs; ++run, progress.step()) {
        const Bytes request = Bytes{payload}.first(what.message_size > 0 ? what.message_size : small_request);
        const Sample sample = run_requests(testbed.connect(), request, duration_of(options.seconds / 3), load);
        round_trips.push_back(sample.took.seconds * 1e6 / sample.count);
        request_costs.push_back(sample.took.cpu_seconds * 1e6 / sample.count);
    }
    std::vector<double> rates, byte_costs;
    const Duration length = duration_of(options.seconds * (what.link_mbit > 0 ? 3 : 1));
    for (int run = 0; run < options.runs; ++run, progress.step()) {
        const std::size_t write_size = what.message_size > 0 ? what.message_size : bulk_write;
        const Sample sample = run_transfer(testbed.connect(), payload, write_size, length, load);
        rates.push_back(sample.count * 8 / 1e9 / sample.took.seconds);
        byte_costs.push_back(sample.took.cpu_seconds * 1e9 / sample.count);
    }
    row.round_trip_us = Figure::of(round_trips);
    row.cpu_us_per_request = Figure::of(request_costs);
    row.gbit_per_second = Figure::of(rates);
    row.cpu_ns_per_byte = Figure::of(byte_costs);
}

void gain_bench_privilege() {
    if (::access("/dev/net/tun", R_OK | W_OK) != 0) {
        throw platform::os_error("open /dev/net/tun", errno,
                                 errno == ENOENT ? "load the driver with 'modprobe tun'" : "");
    }
    if (!platform::can_make_namespaces()) platform::become_namespace_root();
}

void print_bench(std::string_view text) {
    platform::write_all(STDOUT_FILENO, text, "standard output");
}

}  // namespace
}  // namespace bench

ExitCode run_bench(const BenchOptions& options) {
    using namespace bench;
    const std::vector<Case> cases = plan_cases(options);
    // Better to hear now than in a minute that the chart cannot be saved. Appending leaves an older one as it is.
    if (!options.svg.empty()) platform::open_for_writing(options.svg, true, platform::public_file);
    gain_bench_privilege();

    Results results{describe_machine(), options.runs, options.seconds};
    if (!options.json) print_bench(format_heading(results));
    ExitCode outcome = ExitCode::success;
    for (std::size_t index = 0; index < cases.size(); ++index) {
        Row& row = results.rows.emplace_back(Row{cases[index]});
        try {
            Progress progress{index, cases.size(), row.what, 2 * options.runs};
            measure_row(row, options, results.machine.cpu_count, progress);
        } catch (const Error& error) {
            row.error = error.what();
            outcome = ExitCode::failure;
        }
        if (!options.json) print_bench(format_row(results, index));
    }
    print_bench(options.json ? format_json(results) : format_sizing(results));
    if (!options.svg.empty()) platform::overwrite_file(options.svg, format_svg(results));
    return outcome;
}

}  // namespace vpn::app
