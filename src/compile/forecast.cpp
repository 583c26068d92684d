#include "compile/forecast.hpp"

#include <algorithm>

namespace kbuild {

void Forecast::count(const Share& share, double sign) {
  if (share.expected) {
    known_left_ += sign * std::max(0.0, *share.expected - share.spent);
  } else {
    unknown_count_ += sign;
    unknown_spent_ += sign * share.spent;
  }
}

void Forecast::report() {
  if (sample_count_ > 0) {
    const double unknown_left = (unknown_count_ * sample_sum_ / sample_count_) - unknown_spent_;
    reporter_.estimate((known_left_ + std::max(0.0, unknown_left)) / static_cast<double>(cores_));
  }
}

void Forecast::add(const Share& share) {
  const std::scoped_lock lock(mutex_);
  count(share, 1);
  sample_count_ += share.expected ? 1 : 0;
  sample_sum_ += share.expected.value_or(0);
  report();
}

void Forecast::spend(Share& share, double seconds) {
  const std::scoped_lock lock(mutex_);
  count(share, -1);
  share.spent += seconds;
  count(share, 1);
  report();
}

void Forecast::finish(const Share& share) {
  const std::scoped_lock lock(mutex_);
  count(share, -1);
  sample_count_ += share.expected ? 0 : 1;
  sample_sum_ += share.expected ? 0 : share.spent;
  report();
}

}  // namespace kbuild
