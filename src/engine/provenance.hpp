#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/git_state.hpp"
#include "engine/job.hpp"

namespace kbuild {

inline constexpr std::string_view provenance_file = "provenance.intoto.json";

// The facts of a build that are neither in the project nor in its jobs.
struct BuildIdentity {
  std::optional<GitState> git;
  GenerateOptions options;
  bool sandboxed = true;
};

// An in-toto statement with SLSA provenance, whose subject is `files`.
std::string describe_provenance(const Project& project, const Job& job,
                                const BuildIdentity& identity, const FileSet& files);

// What is read back from such a statement.
struct Provenance {
  std::string target;                     // The catalog's row. Empty for a Python-only variant.
  std::map<std::string, GpuArchs> archs;  // By component.
  BuildIdentity identity;
  std::vector<IgnoredCheck> ignored;
  std::map<std::string, Digest> layers;  // By mount.
  // All that decides the variant's bytes: a hash or a value, under a name meant for people.
  std::map<std::string, std::string> inputs;
};

// Nothing if the variant has no statement, or one that this kbuild cannot read.
std::optional<Provenance> read_provenance(const FileSet& variant);

}  // namespace kbuild
