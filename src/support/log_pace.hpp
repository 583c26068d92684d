#pragma once

#include <chrono>
#include <optional>

namespace kbuild {

// In a log, a long step gets no more than one line in this time.
inline constexpr std::chrono::seconds log_interval{30};

// Thins out a notice that repeats, such as that of each new try at a server.
class LogPace {
 public:
  // True at first, and then once in each interval.
  bool take_turn() {
    const auto now = std::chrono::steady_clock::now();
    if (last_ && now - *last_ < log_interval) {
      return false;
    }
    last_ = now;
    return true;
  }

 private:
  std::optional<std::chrono::steady_clock::time_point> last_;
};

}  // namespace kbuild
