#pragma once

#include "session/request.hpp"

namespace kbuild {

struct GenerateOutcome {
  struct Written {
    std::string variant;
    std::string arch;  // Or "all".
    fs::path folder;
  };

  std::vector<Written> projects;
  fs::path compile_commands;
};

// Writes a CMake project for each variant, and for each of its architectures. Without `out`, they
// go to a hidden folder of the project, and compile_commands.json to where clangd looks.
GenerateOutcome write_projects(const Host& host, ProjectRequest request, const fs::path& out,
                               bool with_compile_commands);

}  // namespace kbuild
