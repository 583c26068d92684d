#pragma once

#include "scale.hpp"
#include "tree/git_state.hpp"
#include "workspace.hpp"

namespace kbuild {

struct BuildArguments {
  ProjectArguments project;
  ScaleArguments scale;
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

  void add_to(CommandLine& command);
  void add_run_options(CommandLine& command);
  void add_nix_options(CommandLine& command);
  void add_identity_options(CommandLine& command);
  Resources limits() const;
  fs::path out_folder() const;
  std::optional<GitState> given_git_state() const;
};

struct BuildReport {
  bool succeeded = false;
  Json json;
  std::string text;
};

Json variant_entry(const std::string& name, Backend backend, std::string_view status);

// Builds the workspace's variants and publishes them. `kbuild test` shares this with `kbuild
// build`.
BuildReport build_workspace(const Context& context, Workspace& workspace,
                            const BuildArguments& arguments);

}  // namespace kbuild
