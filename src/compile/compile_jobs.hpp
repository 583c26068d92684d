#pragma once

#include "exec/loop.hpp"
#include "generate/job.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// How a compile was done. Each is counted under "speedups" in `build --json`.
enum class Speedup : std::uint8_t {
  split,
  whole,
  lean,
  lean_fallback,
  precompiled,
  device_unit,
  host_reused,
  host_pruned,
  shared
};
inline constexpr EnumNames<Speedup, 9> speedup_name{{"split", "whole", "lean", "lean_fallback",
                                                     "precompiled", "device_unit", "host_reused",
                                                     "host_pruned", "shared"}};

struct CompileOptions {
  Resources limits;
  bool dev = false;
  bool keep_going = false;
  bool keep_temps = false;
  bool whole_calls = false;    // One compiler call for each source.
  bool whole_project = false;  // Each call sees every listed file.
  bool explain = false;
  bool reads_cache = true;
  Timings recorded;                  // For compiles that have no history here.
  std::optional<CompileNames> only;  // Run these compiles, and link nothing.
  bool look_only = false;            // Only find out which compiles the caches lack.

  bool wants(const CompileName& name) const { return !only || only->contains(name); }
};

struct JobResult {
  bool finished = false;
  std::optional<std::string> failure;
  std::optional<Blob> library;
  std::optional<CMakeProject> renamed;  // With the ops id that a --dev build ends up with.
  FileSet temps;                        // By source file.
};

struct CompileResult {
  std::vector<JobResult> jobs;
  std::size_t compiles_run = 0;
  std::size_t compiles_cached = 0;
  std::map<Speedup, std::size_t> speedups;
  Timings timings;
  CompileNames missing;  // With look_only.
  Timeline timeline;
  double seconds = 0;
};

// Runs the actions of all jobs as one graph. Failures are reported as they happen.
CompileResult compile_jobs(const Host& host, Strategy& strategy, const Project& project,
                           const std::vector<Job>& jobs, const CompileOptions& options);

}  // namespace kbuild
