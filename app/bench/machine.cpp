#include "app/bench/machine.hpp"

#include <pthread.h>
#include <sys/utsname.h>

#include <ctime>

#include "core/base/text.hpp"
#include "platform/files.hpp"

namespace vpn::app::bench {
namespace {

double clock_seconds(clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace

Hardware describe_machine() {
    utsname system{};
    ::uname(&system);
    Hardware machine{system.machine, std::thread::hardware_concurrency(), system.release};
    const std::string cpuinfo = platform::try_read_file("/proc/cpuinfo").value_or("");
    for (const std::string_view line : split(cpuinfo, '\n')) {
        if (line.starts_with("model name")) machine.cpu = printable(trim(cut(line, ':').second));
    }
    return machine;
}

CompetingLoad::CompetingLoad(unsigned threads) {
    while (threads_.size() < threads) {
        threads_.emplace_back([](const std::stop_token& stop) {
            while (!stop.stop_requested()) {
            }
        });
    }
}

double CompetingLoad::cpu_seconds() {
    double total = 0;
    for (std::jthread& thread : threads_) {
        clockid_t clock{};
        if (::pthread_getcpuclockid(thread.native_handle(), &clock) == 0) total += clock_seconds(clock);
    }
    return total;
}

double busy_seconds(std::string_view proc_stat, double now_seconds) {
    // The kernel times idleness exactly, whereas it only samples what a CPU is busy with.
    constexpr std::size_t idle = 4, iowait = 5, steal = 8;
    const auto lines = split(proc_stat, '\n');
    const auto cpus = std::count_if(lines.begin(), lines.end(), [](auto line) { return line.starts_with("cpu"); }) - 1;
    const auto fields = split(lines.empty() ? "" : lines.front(), ' ');
    if (cpus < 1 || fields.size() <= steal) throw Error{"cannot understand /proc/stat", "mount the kernel's own /proc"};
    double unused_ticks = 0;
    for (const std::size_t field : {idle, iowait, steal}) {
        unused_ticks += static_cast<double>(parse_number<std::uint64_t>(fields[field]).value_or(0));
    }
    return static_cast<double>(cpus) * now_seconds - unused_ticks / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

Clocks read_clocks(CompetingLoad& load) {
    const std::string proc_stat = platform::read_file("/proc/stat");
    const double now = clock_seconds(CLOCK_MONOTONIC);
    return {now, busy_seconds(proc_stat, now) - load.cpu_seconds()};
}

}  // namespace vpn::app::bench
