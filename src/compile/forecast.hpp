#pragma once

#include <optional>

#include "support/reporter.hpp"

namespace kbuild {

// Tells the reporter how long the remaining compiles should take. One that has not run before is
// taken to be like the average of the others.
class Forecast {
 public:
  struct Progress {
    std::optional<double> expected;  // In seconds of one core, like `spent`.
    double spent = 0;
  };

  Forecast(Reporter& reporter, std::size_t cores) : reporter_(reporter), cores_(cores) {}

  void add(const Progress& progress);
  void spend(Progress& progress, double seconds);
  void finish(const Progress& progress);

 private:
  void count(const Progress& progress, double sign);
  void report();

  Reporter& reporter_;
  std::size_t cores_;
  double known_left_ = 0;
  double unknown_count_ = 0;
  double unknown_spent_ = 0;
  double sample_count_ = 0;
  double sample_sum_ = 0;
};

}  // namespace kbuild
