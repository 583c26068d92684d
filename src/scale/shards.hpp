#pragma once

#include "generate/job.hpp"

namespace kbuild {

struct Share {
  CompileNames compiles;
  std::uint64_t milliseconds = 0;
};

// What each of the jobs' compiles should take. Without a time of its own, it takes those of its
// source in other variants, or else a guess from its size and its architectures.
Timings estimate_compiles(const std::vector<Job>& jobs, const Timings& recorded);

// Gives each compile, longest first, to the share with the least work. Nothing but the arguments
// decides it, so every machine finds the same split.
std::vector<Share> split_into_shares(const Timings& compiles, std::size_t count);

}  // namespace kbuild
