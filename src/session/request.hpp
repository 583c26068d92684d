#pragma once

#include "generate/job.hpp"
#include "scale/slurm.hpp"
#include "support/free_resources.hpp"
#include "tree/git_state.hpp"
#include "variant/selection.hpp"

namespace kbuild {

// A project, and which of its variants are meant.
struct ProjectRequest {
  fs::path folder = ".";
  Selection selection;
  std::string for_python;  // Only the variant that this interpreter's Torch loads.
  GenerateOptions options;
  Untracked untracked = Untracked::leave_out;
  bool keep_temps = false;
  bool offline = false;
  bool locked = false;
  bool newest_catalog = false;  // Whatever the lock's revision.
};

struct RemoteCacheRequest {
  std::string location;  // A URL, or an absolute path.
  bool read_only = false;
};

// Only these compiles run, and their results go to the remote cache.
struct ShardRequest {
  std::size_t index = 1;
  std::size_t count = 1;
};

struct SlurmRequest {
  std::size_t shards = 16;
  SlurmResources resources;
  std::string runner;  // As --runner takes it.
};

// All that a build is asked to do. It refers to nothing in the asking process.
struct BuildRequest {
  ProjectRequest project;
  fs::path out;                 // Empty: build/ in the project.
  std::optional<GitState> git;  // In place of what git says.
  Resources limits;
  bool no_cache = false;
  bool plain = false;
  bool explain = false;
  bool keep_going = false;

  std::optional<RemoteCacheRequest> remote_cache;
  std::optional<ShardRequest> shard;
  std::optional<SlurmRequest> slurm;
  Timings timings;
  std::string timings_file;  // Gets the compiles' costs.
  std::string trace_file;

  fs::path out_folder() const {
    return (out.empty() ? project.folder / "build" : out).lexically_normal();
  }
};

// For another process of the same kbuild. No other release need read it.
std::string serialize(const BuildRequest& request);
BuildRequest deserialize_request(const std::string& text);

}  // namespace kbuild
