#pragma once

#include <optional>
#include <string>
#include <vector>

#include "exec/action.hpp"
#include "generate/cmake_project.hpp"

namespace kbuild {

// Where the generated project is mounted.
inline constexpr std::string_view project_folder = "/project";

struct CompileCommand {
  std::string source;  // Its path in the user's project.
  const CompileGroup* group = nullptr;
  Strings argv;
  std::string object;
  bool hipified = false;  // It reads the converted copy of the sources.
  Strings trial;          // If set, writes to verdict_file whether the originals will do.
};

inline constexpr const char* verdict_file = "verdict";

// Makes it compile the sources as they are written.
void skip_hipify(CompileCommand& command);

// What CMake decided to run.
struct CommandPlan {
  Strings hipify;  // Empty if there is nothing to convert.
  std::vector<CompileCommand> compiles;
  Strings device_link;  // Empty if no device code is relocatable.
  Strings link;
};

inline constexpr const char* commands_file = "commands.json";

CommandPlan read_plan(const CMakeProject& cmake, const FileSet& configure_outputs);

std::string sources_folder();
std::string hipified_sources_folder();
std::string generated_folder();

}  // namespace kbuild
