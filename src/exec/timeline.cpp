#include "exec/timeline.hpp"

#include <algorithm>
#include <cmath>

namespace kbuild {
void Timeline::add(Span span) {
  ++run_and_cached_[span.step].first;
  spans_.push_back(std::move(span));
}

void Timeline::count_cached(const std::string& step) { ++run_and_cached_[step].second; }

Json Timeline::counts() const {
  Json counts = Json::object();
  for (const auto& [step, numbers] : run_and_cached_) {
    counts[step] = {{"run", numbers.first}, {"cached", numbers.second}};
  }
  return counts;
}

Json Timeline::trace() const {
  std::vector<Span> spans = spans_;
  std::ranges::sort(spans, {}, &Span::start);
  const auto microseconds = [](double seconds) { return std::llround(seconds * 1e6); };
  std::vector<double> lanes_busy_until;
  Json events = Json::array();
  for (const Span& span : spans) {
    auto lane = std::ranges::find_if(lanes_busy_until, [&](double t) { return t <= span.start; });
    if (lane == lanes_busy_until.end()) {
      lane = lanes_busy_until.insert(lane, 0);
    }
    *lane = span.end;
    events.push_back({{"name", span.label},
                      {"cat", span.step},
                      {"ph", "X"},
                      {"ts", microseconds(span.start)},
                      {"dur", microseconds(span.end) - microseconds(span.start)},
                      {"pid", 1},
                      {"tid", lane - lanes_busy_until.begin() + 1},
                      {"args", {{"threads", span.threads}, {"peak_bytes", span.peak_memory}}}});
  }
  return {{"traceEvents", events}};
}

}  // namespace kbuild
