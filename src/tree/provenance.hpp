#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "generate/job.hpp"
#include "tree/git_state.hpp"

namespace kbuild {

inline constexpr std::string_view provenance_file = "provenance.intoto.json";

// The facts of a build that are neither in the project nor in its jobs.
struct BuildIdentity {
  std::optional<GitState> git;
  GenerateOptions options;
  bool sandboxed = true;
  bool keeps_temps = false;  // The compiler then goes through text, which can change its output.
};

// The variant's CMake project, under an ops id that covers all that its provenance will record.
CMakeProject generate_identified(const Project& project, const Variant& variant,
                                 const Toolchain& toolchain, const BuildIdentity& identity);

// An in-toto statement with SLSA provenance, whose subject is `files`. It is under the variant's
// digest, so it leaves the git state to metadata.json.
std::string describe_provenance(const Project& project, const Job& job,
                                const BuildIdentity& identity, const FileSet& files);

// What is read back from such a statement.
struct Provenance {
  std::string target;                     // The catalog's row. Empty for a Python-only variant.
  std::map<std::string, GpuArchs> archs;  // By component.
  GpuArchs omitted_archs;
  BuildIdentity identity;
  std::optional<Version> kbuild;  // The release that built it.
  std::vector<IgnoredCheck> ignored;
  std::map<std::string, Digest> layers;        // By mount.
  std::map<std::string, std::string> sources;  // Each input's SHA-256, by path in the project.
  std::map<std::string, std::set<std::string>> pins;  // The packages' hashes, by layer name.
  std::map<std::string, std::string> subjects;        // Each file's SHA-256, as it was built.
  // All that decides the variant's bytes: a hash or a value, under a name meant for people.
  std::map<std::string, std::string> inputs;
};

// Nothing if the variant has no statement, or one that this kbuild cannot read.
std::optional<Provenance> read_provenance(const FileSet& variant);

}  // namespace kbuild
