#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "exec/executor.hpp"
#include "generate/job.hpp"

namespace kbuild {

struct BuildOptions {
  bool keep_going = false;
  bool keep_temps = false;
  bool plain = false;
  bool explain = false;
  fs::path history_folder;
  std::optional<CompileNames> only;  // Run these compiles, and link nothing.
  bool look_only = false;            // Only find out which compiles the caches lack.
};

struct JobResult {
  bool finished = false;
  std::optional<std::string> failure;
  std::optional<Blob> library;
  FileSet temps;  // By source file.
};

struct BuildResult {
  std::vector<JobResult> jobs;
  std::size_t compiles_run = 0;
  std::size_t compiles_cached = 0;
  std::map<std::string, std::size_t> speedups;  // Compiles, by the way they were done.
  Timings timings;                              // Of the compiles that ran.
  CompileNames missing;                         // With look_only.
};

// Runs the actions of all jobs under one scheduler. Failures are reported as they happen.
BuildResult run_jobs(const Host& host, Executor& executor, const Project& project,
                     const std::vector<Job>& jobs, const BuildOptions& options);

}  // namespace kbuild
