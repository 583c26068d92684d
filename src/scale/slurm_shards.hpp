#pragma once

#include "generate/job.hpp"
#include "scale/slurm.hpp"

namespace kbuild {

struct ShardedBuild {
  const Project& project;
  std::string lock;  // The text of a kbuild.lock with every pin.
  Timings timings;
  Strings command;  // `kbuild build` and its options, for the project in the current folder.
  std::size_t count = 0;
  std::set<std::size_t> shards;  // Those to run, from 1.
  SlurmResources resources;
  bool keep_going = false;
};

struct ShardsResult {
  std::string job;
  std::size_t lost = 0;
  std::size_t compiles_run = 0;
  Timings timings;
};

// Runs the shards on a copy of the project, and relays what they print. Throws if one fails, unless
// the build is to keep going. One that is lost only leaves its compiles undone.
ShardsResult run_shards_on_slurm(const Host& host, const ShardedBuild& build);

}  // namespace kbuild
