#pragma once

#include <string>
#include <vector>

#include "command_line.hpp"
#include "context.hpp"
#include "engine/build.hpp"
#include "variant/selection.hpp"

namespace kbuild {

// The arguments with which commands name a project and choose among its variants.
struct ProjectArguments {
  std::string folder = ".";
  Strings variants;
  Strings backends;
  Strings gpu_archs;
  bool quick = false;
  bool all = false;
  bool debug = false;
  bool offline = false;
  bool locked = false;

  void add_folder(CommandLine& command);
  void add_selection(CommandLine& command);
  void add_compile_options(CommandLine& command);
  void add_fetch_options(CommandLine& command);

  Selection selection() const;
};

// A project taken through the stages that have no side effects.
struct Workspace {
  Project project;
  Plan plan;
  std::vector<Job> jobs;  // One for each of the plan's variants.
  Pins locked;
  Pins used;
};

// Loads the project, selects its variants, and reports warnings and what is skipped.
Workspace open_project(const Context& context, const ProjectArguments& arguments);

// Fills in the jobs' toolchains and the pins.
void resolve_toolchains(Workspace& workspace, const ProjectArguments& arguments);

// Fills in the jobs' architectures and CMake projects.
void generate_projects(const Context& context, Workspace& workspace, const ProjectArguments& arguments);

// Fetches what the store lacks, then records new pins in kbuild.lock.
void fetch_toolchains(const Context& context, const Workspace& workspace,
                      const ProjectArguments& arguments);

}  // namespace kbuild
