#pragma once

#include "project_arguments.hpp"

namespace kbuild {

struct BuildArguments {
  ProjectArguments project;
  std::string out;
  std::string memory;
  std::string trace;
  std::size_t jobs = 0;
  std::size_t nix_jobs = 0;
  std::size_t nix_cores = 0;
  std::string kernel_sha;
  bool kernel_dirty = false;
  bool no_cache = false;
  bool plain = false;
  bool explain = false;
  bool keep_going = false;
  bool nix_logs = false;

  std::string remote_cache;
  bool read_only = false;
  Strings timings;
  std::string timings_file;
  std::string shard;
  std::string executor = "local";
  std::size_t shards = 0;
  SlurmResources slurm;
  std::string slurm_memory;

  void add_to(CommandLine& command);
  void add_run_options(CommandLine& command);
  void add_nix_options(CommandLine& command);
  void add_dev_flag(CommandLine& command);
  void add_identity_options(CommandLine& command);
  void add_timings(CommandLine& command);
  void add_scale_options(CommandLine& command);

  // These throw UsageError.
  BuildRequest request(const Context& context) const;
  Resources limits() const;
  std::optional<GitState> given_git_state() const;
};

}  // namespace kbuild
