#pragma once

#include "command_line.hpp"
#include "context.hpp"
#include "scale/shards.hpp"
#include "scale/slurm.hpp"
#include "store/remote_cache.hpp"

namespace kbuild {

// The arguments that spread a build over machines.
struct ScaleArguments {
  std::string remote_cache;
  bool read_only = false;
  std::string executor = "local";
  std::size_t shards = 0;
  Strings timings;
  std::string timings_out;
  SlurmResources slurm;
  std::string slurm_memory;

  void add_to(CommandLine& command);
  void add_timings(CommandLine& command);

  // Throws UsageError. A build that is sharded, here or by Slurm, needs a cache to write to.
  void validate(const Environment& environment, bool is_shard) const;

  bool uses_slurm() const { return executor == "slurm"; }
  SlurmResources slurm_resources() const;

  // A URL, an absolute path, or empty.
  std::string cache_location(const Environment& environment) const;
  bool is_read_only(const Environment& environment) const;

  // Null if there is none.
  std::unique_ptr<RemoteCache> open_cache(const Host& host) const;

  std::vector<Share> split(const std::vector<Job>& jobs, std::size_t count) const;
};

}  // namespace kbuild
