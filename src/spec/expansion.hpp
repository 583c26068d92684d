#pragma once

#include "spec/document.hpp"

namespace kbuild {

// Counts the values of a document as they are made, and throws past the limits. Aliases, and long
// keys with many values below them, can make a short file take any amount of memory.
class Expansion {
 public:
  void add(const Node& node, std::size_t depth);

 private:
  std::size_t values_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace kbuild
