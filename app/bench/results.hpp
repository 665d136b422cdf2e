#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/bench/plan.hpp"

namespace vpn::app::bench {

/// Repeated runs of one measurement, without the highest and the lowest fifth.
struct Figure {
    double mean = 0;
    double low = 0;
    double high = 0;

    static Figure of(std::vector<double> runs);
    /// Half the range, as a share of the mean.
    [[nodiscard]] double spread() const { return mean > 0 ? (high - low) / 2 / mean : 0; }
};

/// CPU time is the whole machine's: both tunnel ends, the sender, the receiver and the kernel's work for them.
struct Row {
    Case what;
    std::string error;  ///< if not empty, there are no figures
    Figure gbit_per_second;
    Figure cpu_ns_per_byte;
    Figure round_trip_us;
    Figure cpu_us_per_request;
};

struct Hardware {
    std::string cpu;
    unsigned cpu_count = 0;
    std::string kernel;
};

struct Results {
    Hardware machine;
    int runs = 0;
    double seconds = 0;
    std::vector<Row> rows;

    /// The cores that one end of a default tunnel needs for each Gbit/s: half of what the whole machine spent.
    [[nodiscard]] std::optional<double> cores_per_gbit() const;
};

/// What stands above the table.
std::string format_heading(const Results& results);
/// One row of the table, under a title if it starts a group.
std::string format_row(const Results& results, std::size_t index);
std::string format_sizing(const Results& results);
std::string format_json(const Results& results);
std::string format_svg(const Results& results);

/// What a group of rows shows.
std::string_view group_title(std::string_view group);

}  // namespace vpn::app::bench
