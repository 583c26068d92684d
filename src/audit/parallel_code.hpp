#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace kbuild {

// What a file has that needs OpenMP to start threads.
struct ParallelCode {
  std::string what;  // The first of it, as it is written.
  std::size_t line = 0;
  // The file's functions that lead to any of it. An empty name stands for code outside functions.
  std::set<std::string> functions;
};

std::optional<ParallelCode> find_parallel_code(std::string_view source);

}  // namespace kbuild
