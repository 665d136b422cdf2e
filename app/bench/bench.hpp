#pragma once

#include <string>

#include "core/base/error.hpp"

namespace vpn::app {

struct BenchOptions {
    int runs = 5;              ///< --runs: of each row, 1 to 100
    double seconds = 0.4;      ///< --seconds: the length of one transfer, 0.05 to 60
    std::string only;          ///< --only: just the rows of this group, or whose name contains this
    bool sizes = false;        ///< --sizes: add a sweep of message sizes
    bool load = false;         ///< --load: add a row with every CPU kept busy
    bool compression = false;  ///< --compression: add compression off and on over a slow link
    bool nat = false;          ///< --nat: add the cost of --nat
    bool json = false;         ///< --json: print JSON instead of the table
    std::string svg;           ///< --svg FILE: also draw a chart
};

/// `vpn bench`: measures tunnels between throwaway network namespaces, with this program at both ends.
/// Results go to stdout and progress to stderr. Throws Error; a row that fails is reported and makes the result
/// failure.
ExitCode run_bench(const BenchOptions& options);

}  // namespace vpn::app
