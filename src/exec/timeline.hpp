#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/json.hpp"

namespace kbuild {

// Which actions ran when, and how many came from the cache.
class Timeline {
 public:
  struct Span {
    std::string label;
    std::string step;
    double start = 0;  // In seconds.
    double end = 0;
    std::size_t threads = 1;
    std::uint64_t peak_memory = 0;
  };

  void add(Span span);
  void count_cached(const std::string& step);

  // {"<step>": {"run": N, "cached": N}}
  Json counts() const;

  // In Chrome's trace event format, which Perfetto opens.
  Json trace() const;

 private:
  std::vector<Span> spans_;
  std::map<std::string, std::pair<std::size_t, std::size_t>> run_and_cached_;
};

}  // namespace kbuild
