#pragma once

#include <thread>
#include <vector>

#include "app/bench/results.hpp"

namespace vpn::app::bench {

Hardware describe_machine();

/// Threads that want all of every CPU, for as long as it lives.
class CompetingLoad {
public:
    explicit CompetingLoad(unsigned threads);
    [[nodiscard]] double cpu_seconds();

private:
    std::vector<std::jthread> threads_;
};

/// The time, and the CPU time of the whole machine: a process's own misses the kernel's work on its packets.
struct Clocks {
    double seconds = 0;
    double cpu_seconds = 0;
};

/// What `load` uses is left out.
Clocks read_clocks(CompetingLoad& load);

/// CPU seconds used since boot, give or take a constant, from the text of /proc/stat and the time.
double busy_seconds(std::string_view proc_stat, double now_seconds);

}  // namespace vpn::app::bench
