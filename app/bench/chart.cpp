
#include <algorithm>

#include "app/bench/results.hpp"
#include "core/base/format.hpp"

namespace vpn::app::bench {
namespace {

constexpr int chart_width = 860;
constexpr int chart_line = 20;
constexpr int chart_bar_width = 240;

struct ChartColumn {
    std::string_view title;
    Figure Row::*figure;
    int left;
    std::string_view colour;
};

constexpr ChartColumn chart_columns[] = {
    {"Throughput, Gbit/s", &Row::gbit_per_second, 220, "#2f6fb3"},
    {"CPU, ns per byte, whole machine", &Row::cpu_ns_per_byte, 540, "#c8702a"},
};

std::string chart_text(int x, int y, std::string_view text, std::string_view attributes = {}) {
    std::string escaped;
    for (const char letter : text) {
        escaped += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : std::string(1, letter);
    }
    return fmt::format("<text x='{}' y='{}'{}>{}</text>\n", x, y, attributes, escaped);
}

/// The value that fills a column. One far beyond the rest, such as the bare link's, would flatten them all, so its bar
/// is cut short instead.
double chart_scale(const Results& results, const ChartColumn& column) {
    std::vector<double> values{1e-9, 0};
    for (const Row& row : results.rows) values.push_back((row.*column.figure).high);
    std::sort(values.rbegin(), values.rend());
    return results.rows.size() > 2 && values[1] > 0 ? std::min(values[0], 1.25 * values[1]) : values[0];
}

std::string chart_bar(const Figure& figure, const ChartColumn& column, double scale, int y) {
    const auto x_of = [&](double value) { return column.left + chart_bar_width * std::min(value / scale, 1.0); };
    std::string shapes = fmt::format("<rect x='{}' y='{}' width='{:.1f}' height='14' fill='{}'/>\n", column.left,
                                     y - 11, x_of(figure.mean) - column.left, column.colour);
    if (figure.mean > scale) {
        shapes += fmt::format("<path d='M{:.0f} {}l6 -16' stroke='#fff' stroke-width='4'/>\n", x_of(scale) - 20, y + 4);
    } else {
        shapes +=
            fmt::format("<path d='M{:.1f} {}H{:.1f}' stroke='#111'/>\n", x_of(figure.low), y - 4, x_of(figure.high));
    }
    return shapes + chart_text(static_cast<int>(x_of(figure.high)) + 6, y, fmt::format("{:.3g}", figure.mean));
}

}  // namespace

std::string format_svg(const Results& results) {
    constexpr std::string_view bold = " font-weight='bold'";
    const Hardware& machine = results.machine;
    int y = chart_line + 4;
    std::string body = chart_text(12, y,
                                  fmt::format("vpn bench: one TCP stream over a virtual link, both ends on {} x {}",
                                              machine.cpu_count, machine.cpu));
    y += chart_line + 6;
    for (const ChartColumn& column : chart_columns) body += chart_text(column.left, y, column.title, bold);

    std::string_view group;
    for (const Row& row : results.rows) {
        if (group != row.what.group) {
            group = row.what.group;
            body += chart_text(12, y += chart_line + 6, group_title(group), bold);
        }
        body += chart_text(24, y += chart_line, row.what.name);
        for (const ChartColumn& column : chart_columns) {
            body += row.error.empty() ? chart_bar(row.*column.figure, column, chart_scale(results, column), y)
                                      : chart_text(column.left, y, "failed");
        }
    }
    return fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
        "font-family='sans-serif' font-size='13' fill='#111'>\n"
        "<rect width='{0}' height='{1}' fill='#fff'/>\n{2}</svg>\n",
        chart_width, y + chart_line, body);
}

}  // namespace vpn::app::bench
