#pragma once

#include "variant/selection.hpp"

namespace kbuild {

enum class CiProvider : std::uint8_t { github, gitlab };

// Throws a UsageError for an unknown name.
CiProvider parse_ci_provider(const std::string& name);

struct WorkflowOptions {
  CiProvider provider = CiProvider::github;
  // Where a runner gets kbuild. Both or neither; without them, from the repository's variables.
  std::string kbuild_url;
  std::string kbuild_pin;  // A tarball's SHA-256, or a git commit.
  bool sign = false;
  std::size_t shards = 0;  // Jobs that share a release's compiles. Zero for none.
  Strings gpu_runners;     // Each is one runner's labels, with commas between them.
  Machines platforms;      // Empty: those of kbuild.toml.
  std::string remote_cache;
  std::size_t timeout = 180;  // In minutes, for a job that compiles or tests.
  bool no_pages = false;
  bool pypi = false;
  Strings pypi_variants;  // Globs. Any implies `pypi`.
};

struct Workflows {
  fs::path root;  // The top of the git work tree that holds the project, or else its own folder.
  FileSet files;  // By their paths in that folder.
  Strings warnings;
  Strings notices;  // What is left to set up at the provider.
};

// What selects these platforms on a command line, with a space before each option.
std::string platform_options(const Machines& platforms);

// What a release's tag must agree with: a kernel's major version, or an extension's whole one.
std::string tag_version(const Spec& spec);

// Both providers' files call one script, which holds what the steps do.
Workflows render_workflows(const Project& project, const Catalog& catalog,
                           const WorkflowOptions& options);

}  // namespace kbuild
