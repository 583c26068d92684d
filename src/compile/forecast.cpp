#include "compile/forecast.hpp"

#include <algorithm>

namespace kbuild {

void Forecast::count(const Progress& progress, double sign) {
  if (progress.expected) {
    known_left_ += sign * std::max(0.0, *progress.expected - progress.spent);
  } else {
    unknown_count_ += sign;
    unknown_spent_ += sign * progress.spent;
  }
}

void Forecast::report() {
  if (sample_count_ > 0) {
    const double unknown_left = (unknown_count_ * sample_sum_ / sample_count_) - unknown_spent_;
    reporter_.estimate((known_left_ + std::max(0.0, unknown_left)) / static_cast<double>(cores_));
  }
}

void Forecast::add(const Progress& progress) {
  count(progress, 1);
  sample_count_ += progress.expected ? 1 : 0;
  sample_sum_ += progress.expected.value_or(0);
  report();
}

void Forecast::spend(Progress& progress, double seconds) {
  count(progress, -1);
  progress.spent += seconds;
  count(progress, 1);
  report();
}

void Forecast::finish(const Progress& progress) {
  count(progress, -1);
  sample_count_ += progress.expected ? 0 : 1;
  sample_sum_ += progress.expected ? 0 : progress.spent;
  report();
}

}  // namespace kbuild
