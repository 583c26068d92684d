#pragma once

#include <string>
#include <vector>

#include "command_line.hpp"
#include "compile/build.hpp"
#include "context.hpp"
#include "tree/provenance.hpp"
#include "variant/selection.hpp"

namespace kbuild {

// The arguments with which commands name a project and choose among its variants.
struct ProjectArguments {
  std::string folder = ".";
  Strings variants;
  Strings backends;
  Strings gpu_archs;
  std::string for_python;
  std::string unique_id;
  bool quick = false;
  bool all = false;
  bool debug = false;
  bool keep_temps = false;
  bool offline = false;
  bool locked = false;
  bool newest_catalog = false;  // Whatever the lock's revision.

  void add_folder(CommandLine& command);
  void add_selection(CommandLine& command);
  void add_compile_options(CommandLine& command);
  void add_fetch_options(CommandLine& command);

  Selection selection() const;
  GenerateOptions generate_options() const;
  BuildIdentity identity(const Context& context) const;  // Without the git state.
};

std::vector<Backend> parse_backends(const Strings& lists);

// A path as it is, or a bare name from PATH.
fs::path find_python(const Context& context, const std::string& name);

// Adds a subcommand that takes only DIR and --json.
void add_folder_command(CommandLine& root, const std::string& name, const std::string& summary,
                        int (*run)(const Context&, const ProjectArguments&));

// A project taken through the stages that have no side effects.
struct Workspace {
  Project project;
  Catalog catalog;  // With the project's own toolchains.
  std::vector<LayerPtr> imports;
  Plan plan;
  std::vector<Job> jobs;  // One for each of the plan's variants.
  Toolchain python;       // For the checks of the Python package, if there is one.
  Pins locked;
  Pins used;

  Lock used_lock() const { return {.catalog = catalog.revision, .pins = used}; }
};

// Loads the project, selects its variants, and reports warnings and what is skipped.
Workspace open_project(const Context& context, const ProjectArguments& arguments);

// Fills in the jobs' toolchains and the pins.
void resolve_toolchains(Workspace& workspace, const ProjectArguments& arguments);

// Fills in the jobs' architectures and CMake projects.
void generate_projects(const Context& context, Workspace& workspace,
                       const ProjectArguments& arguments);

// Fetches what the store lacks, then records new pins in kbuild.lock.
void fetch_toolchains(const Context& context, const Workspace& workspace,
                      const ProjectArguments& arguments);

}  // namespace kbuild
