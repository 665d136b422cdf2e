#include "core/doctor/line_survey.hpp"

#include <algorithm>
#include <utility>

namespace vpn::doctor {
namespace {

constexpr std::size_t small_probes = 100;
constexpr std::size_t probes_of_each_size = 8;
constexpr int ticks_of_patience = 200;
/// With more, chance could lose a whole size's worth of probes.
constexpr double most_loss_for_sizes = 0.03;

}  // namespace

LineSurvey::LineSurvey(std::size_t largest) : sizes_{largest} {
    for (const std::size_t size : {1420U, 1360U, 1280U, 1200U, 1000U, 576U}) {
        if (size < largest) sizes_.push_back(size);
    }
}

void LineSurvey::handle_answer(Instant now) {
    if (answers_ < sent_.size()) round_trip_ = std::min(round_trip_, now - sent_[answers_++]);
}

std::optional<std::size_t> LineSurvey::tick(Instant now) {
    if (is_done_) return std::nullopt;
    // One answer proves the largest size. All the sizes in a row could overflow a slow line, which would seem narrow.
    if (measure_ && sent_.size() == probes_of_each_size) {
        is_done_ = answers_ > 0;
        if (is_done_) measure_->tried = measure_->largest = sizes_.front();
        if (is_done_ || ++ticks_paused_ < ticks_of_patience / 2) return std::nullopt;
    }
    if (sent_.size() < (measure_ ? sizes_.size() * probes_of_each_size : small_probes)) {
        sent_.push_back(now);
        return measure_ ? sizes_[(sent_.size() - 1) / probes_of_each_size] : small_size;
    }
    if (answers_ < sent_.size() && ++ticks_waited_ < ticks_of_patience) return std::nullopt;
    const std::size_t lost = sent_.size() - std::exchange(answers_, 0);
    sent_.clear();
    ticks_waited_ = 0;
    if (!measure_) {
        measure_ = {static_cast<double>(lost) / small_probes, round_trip_};
        is_done_ = measure_->loss > most_loss_for_sizes;
        return std::nullopt;
    }
    if (const std::size_t sizes_lost = lost / probes_of_each_size; sizes_lost < sizes_.size()) {
        measure_->tried = sizes_.front();
        measure_->largest = sizes_[sizes_lost];
    }
    is_done_ = true;
    return std::nullopt;
}

}  // namespace vpn::doctor
