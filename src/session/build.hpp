#pragma once

#include "audit/finding.hpp"
#include "session/compiling.hpp"

namespace kbuild {

struct VariantOutcome {
  enum class Status : std::uint8_t { built, failed, skipped };

  std::string name;
  Backend backend = Backend::cpu;
  Status status = Status::skipped;
  std::string reason;  // If it was not built. Otherwise the rest is set.
  fs::path path;
  std::string ops_id;
  Strings archs;
};

struct BuildOutcome {
  bool succeeded = false;
  std::vector<VariantOutcome> variants;
  Findings findings;
  Compiled compiled;
  std::size_t assigned = 0;  // A shard's compiles.
  ShardReport shard_report;
};

// Builds the selected variants, and puts them in the output folder.
BuildOutcome build_variants(const Host& host, OpenProject open, const BuildRequest& request);

// Throws whatever the project's files alone would make a build refuse. Downloads nothing, and
// writes nothing in the project.
Project rehearse_build(const Host& host, const ProjectRequest& request);

// Runs the compiles of the request's shard, and leaves their results in the remote cache.
BuildOutcome build_shard(const Host& host, const BuildRequest& request);

}  // namespace kbuild
