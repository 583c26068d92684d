#pragma once

#include "compile/compile_jobs.hpp"
#include "scale/slurm_shards.hpp"
#include "session/planning.hpp"
#include "store/remote_cache.hpp"
#include "tree/variant_tree.hpp"

namespace kbuild {

struct Compiled : CompileResult {
  std::optional<std::string> runner;  // If any compile ran.
  std::size_t damaged_entries = 0;
  std::optional<RemoteCounts> remote;
  std::optional<ShardsResult> slurm;

  // The part of `build --json` about compiles and the caches. The store keeps it too.
  Json counts() const;
};

// Takes the jobs as far as their libraries, or as far as `only` and `look_only` in `options` say.
// Their toolchains must have been fetched, and the libraries last as long as the host's cache.
Compiled compile_here(const Host& host, const PlannedBuild& planned, const BuildRequest& request,
                      CompileOptions options = {});

// Where compile_here notes a project's last build.
fs::path build_record_of(const Store& store, const fs::path& project_root);

// Builds the job from other sources, in silence, to see what the optimiser keeps. Gives nothing if
// that fails.
std::optional<Blob> build_probe(const Host& host, const Project& project, Job job,
                                const FileSet& sources, const BuildRequest& request);

// Has Slurm run the compiles that the caches lack, and then does the rest here.
Compiled compile_with_slurm(const Host& host, const PlannedBuild& planned,
                            const BuildRequest& request);

// Those at these places, with their libraries.
std::vector<FinishedJob> finished_jobs(const PlannedBuild& planned, const Compiled& compiled,
                                       const std::vector<std::size_t>& jobs);

}  // namespace kbuild
