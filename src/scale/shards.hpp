#pragma once

#include "generate/job.hpp"

namespace kbuild {

using CompileSeconds = std::map<CompileName, double>;

struct Shard {
  CompileNames compiles;
  std::uint64_t milliseconds = 0;
};

// What each of the jobs' compiles should take. Without a time of its own, it takes those of its
// source in other variants, or else a guess from its size and its architectures.
CompileSeconds estimate_compiles(const std::vector<Job>& jobs, const Timings& recorded);

// Gives each compile, longest first, to the shard with the least work. Nothing but the arguments
// decides it, so every machine finds the same split.
std::vector<Shard> split_into_shards(const CompileSeconds& compiles, std::size_t count);

}  // namespace kbuild
