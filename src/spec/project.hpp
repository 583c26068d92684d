#pragma once

#include <set>
#include <string>

#include "spec/file_filter.hpp"
#include "spec/settings.hpp"
#include "spec/spec.hpp"
#include "support/include_graph.hpp"

namespace kbuild {

// A kernel project, read once. Later edits on disk do not reach a build that has started.
struct Project {
  fs::path root;        // Absolute and free of links.
  fs::path shown_root;  // As the user wrote it, for messages.
  std::string spec_file;
  Spec spec;  // With its globs expanded.
  Strings globs;
  Settings settings;
  FileSet definition;  // The spec and kbuild.toml.
  FileSet sources;     // All that a compile can see, by path in the project.
  FileSet package;     // The Python package, by path in a variant.
  FileSet licenses;
  FileSet other_files;  // What else [torch-extension] installs or links, by path in the project.
  std::map<std::string, std::string> moved;  // Where each generated file really is.
  std::set<std::string> unassembled;         // Assembly files that are data or parts of others.
  // What was found only by its name or folder, and is not tracked by git. It may be among the
  // above.
  std::map<std::string, Tracking> unversioned;
  Strings warnings;
  std::shared_ptr<const IncludeGraph> includes;  // Of the sources.
};

// Throws if a link leads `path` out of `root`.
void require_inside_project(const fs::path& root, const std::string& path,
                            const std::optional<Location>& where = {});

// build.toml, build.yaml or build.yml.
Strings spec_files_in(const fs::path& folder);
fs::path find_spec_file(const fs::path& folder);
Node parse_spec_file(const fs::path& file);

Project load_project(const fs::path& folder, Untracked untracked = Untracked::leave_out);

// Whether it has a Python package in the layout of kernel-builder.
bool has_kernel_package(const Spec& spec);

// Where the binding and the Python package live: "torch-ext", "tvm-ffi-ext" or "mlx-ext".
std::string extension_folder(const Spec& spec);
std::string package_folder(const Spec& spec);

// Whether `pyext` ships this file of the Python package.
bool is_shipped(const Spec& spec, const fs::path& path);

// The project's files below `folder`, without hidden ones and build results.
Strings list_project_files(const fs::path& root, const fs::path& folder);

}  // namespace kbuild
