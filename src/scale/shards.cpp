#include "scale/shards.hpp"

#include <algorithm>
#include <cmath>

namespace kbuild {
namespace {

// A pass spends most of its time in headers, or in what they instantiate.
double guess(const CompileGroup& group, const Blob& source) {
  constexpr double seconds_per_pass = 10;
  constexpr double bytes_per_second = 2000;
  return static_cast<double>(group.archs.size() + 1) *
         (seconds_per_pass + (static_cast<double>(source.size()) / bytes_per_second));
}

}  // namespace

CompileSeconds estimate_compiles(const std::vector<Job>& jobs, const Timings& recorded) {
  std::map<std::string, std::vector<double>> by_source;
  for (const auto& [name, cost] : recorded) {
    by_source[name.source].push_back(cost.seconds);
  }
  CompileSeconds known;
  CompileSeconds guessed;
  double known_sum = 0;
  double their_guesses = 0;
  for (const Job& job : jobs) {
    for (const CompileGroup& group : job.cmake.groups) {
      for (const std::string& source : group.sources) {
        const CompileName name{.variant = job.variant.name, .source = source};
        const double seconds = guess(group, job.cmake.sources.at(source));
        const std::vector<double>& others = by_source[source];
        if (others.empty()) {
          guessed[name] = seconds;
          continue;
        }
        known[name] = recorded.contains(name) ? recorded.at(name).seconds
                                              : std::ranges::fold_left(others, 0.0, std::plus()) /
                                                    static_cast<double>(others.size());
        known_sum += known[name];
        their_guesses += seconds;
      }
    }
  }
  // Guesses are scaled to the times beside them.
  for (const auto& [name, seconds] : guessed) {
    known[name] = their_guesses > 0 ? seconds * known_sum / their_guesses : seconds;
  }
  return known;
}

std::vector<Shard> split_into_shards(const CompileSeconds& compiles, std::size_t count) {
  std::vector<std::pair<std::uint64_t, const CompileName*>> longest_first;
  for (const auto& [name, seconds] : compiles) {
    // Never zero, so that no shard stays empty while another has two compiles.
    longest_first.emplace_back(std::max(1LL, std::llround(seconds * 1000)), &name);
  }
  std::ranges::stable_sort(longest_first, std::greater(),
                           [](const auto& compile) { return compile.first; });
  std::vector<Shard> shards(count);
  for (const auto& [milliseconds, name] : longest_first) {
    Shard& lightest = *std::ranges::min_element(shards, {}, &Shard::milliseconds);
    lightest.compiles.insert(*name);
    lightest.milliseconds += milliseconds;
  }
  return shards;
}

}  // namespace kbuild
