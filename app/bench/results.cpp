#include "app/bench/results.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/base/format.hpp"
#include "core/base/version.hpp"

namespace vpn::app::bench {
namespace {

/// Three significant digits, and the spread.
std::string figure_cell(const Figure& figure) {
    const int decimals = figure.mean >= 100 ? 0 : figure.mean >= 10 ? 1 : figure.mean >= 0.1 ? 2 : 3;
    return fmt::format("{:>7.{}f} {:<5}", figure.mean, decimals, fmt::format("±{:.0f}%", 100 * figure.spread()));
}

nlohmann::ordered_json figure_json(const Figure& figure) {
    const auto rounded = [](double value) { return std::round(value * 1e4) / 1e4; };
    return {{"mean", rounded(figure.mean)}, {"low", rounded(figure.low)}, {"high", rounded(figure.high)}};
}

}  // namespace

Figure Figure::of(std::vector<double> runs) {
    if (runs.empty()) return {};
    std::sort(runs.begin(), runs.end());
    const auto trimmed = static_cast<std::ptrdiff_t>(runs.size() / 5);
    const auto first = runs.begin() + trimmed;
    const auto last = runs.end() - trimmed;
    return {std::accumulate(first, last, 0.0) / static_cast<double>(last - first), *first, *(last - 1)};
}

std::optional<double> Results::cores_per_gbit() const {
    constexpr double bytes_per_ns_at_one_gbit = 0.125;
    for (const Row& row : rows) {
        if (row.what.name == default_case_name && row.error.empty()) {
            return row.cpu_ns_per_byte.mean / 2 * bytes_per_ns_at_one_gbit;
        }
    }
    return std::nullopt;
}

std::string_view group_title(std::string_view group) {
    if (group == "ladder") return "What each layer costs";
    if (group == "offloads") return "Offloads (AES-256-GCM, UDP)";
    if (group == "paced") return "Packet by packet, as on a real line";
    if (group == "sizes") return "Message sizes";
    if (group == "load") return "Competing load (not counted)";
    if (group == "compression") return "Compression on a slow link";
    return "A host beyond the server";
}

std::string format_heading(const Results& results) {
    return fmt::format(
        "vpn {} on {} x {}, Linux {}\n"
        "One TCP stream, and small requests, over a virtual link. CPU is the whole\n"
        "machine's: both ends and the kernel. {} run{} of {:g} s{}.\n\n"
        "{:<28}{:>11}  {:>11}  {:>11}  {:>11}\n{:<28}{:>11}  {:>11}  {:>11}  {:>11}\n",
        version(), results.machine.cpu_count, results.machine.cpu, results.machine.kernel, results.runs,
        results.runs == 1 ? "" : "s", results.seconds, results.runs >= 5 ? ", extremes trimmed" : "", "", "throughput",
        "CPU", "round trip", "CPU", "", "Gbit/s", "ns/byte", "us", "us/request");
}

std::string format_row(const Results& results, std::size_t index) {
    const Row& row = results.rows[index];
    std::string text;
    if (index == 0 || results.rows[index - 1].what.group != row.what.group) {
        text = fmt::format("{}\n", group_title(row.what.group));
    }
    text += fmt::format("  {:<26}", row.what.name);
    if (!row.error.empty()) return fmt::format("{} failed: {}\n", text, row.error);
    text += figure_cell(row.gbit_per_second) + figure_cell(row.cpu_ns_per_byte) + figure_cell(row.round_trip_us) +
            figure_cell(row.cpu_us_per_request);
    return text.substr(0, text.find_last_not_of(' ') + 1) + "\n";
}

std::string format_sizing(const Results& results) {
    const std::optional<double> cores = results.cores_per_gbit();
    if (!cores) return {};
    return fmt::format(
        "\nSizing: each end needs about {:.2f} cores for 1 Gbit/s and {:.1f} for 10 Gbit/s\n"
        "(bulk TCP, {}; a real network card's driver comes on top).\n",
        *cores, *cores * 10, default_case_name);
}

std::string format_json(const Results& results) {
    using Json = nlohmann::ordered_json;
    Json rows = Json::array();
    for (const Row& row : results.rows) {
        Json entry{{"group", row.what.group}, {"name", row.what.name}};
        if (row.error.empty()) {
            entry["gbit_per_second"] = figure_json(row.gbit_per_second);
            entry["cpu_ns_per_byte"] = figure_json(row.cpu_ns_per_byte);
            entry["round_trip_us"] = figure_json(row.round_trip_us);
            entry["cpu_us_per_request"] = figure_json(row.cpu_us_per_request);
        } else {
            entry["error"] = row.error;
        }
        rows.push_back(std::move(entry));
    }
    const Hardware& machine = results.machine;
    Json report{{"version", version()},
                {"machine", {{"cpu", machine.cpu}, {"cpu_count", machine.cpu_count}, {"kernel", machine.kernel}}},
                {"runs", results.runs},
                {"seconds", results.seconds},
                {"rows", std::move(rows)},
                {"sizing", nullptr}};
    if (const auto cores = results.cores_per_gbit()) {
        report["sizing"] = {{"cores_for_1_gbit", *cores}, {"cores_for_10_gbit", *cores * 10}};
    }
    return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace vpn::app::bench
