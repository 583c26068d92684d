#pragma once

#include "compile/build.hpp"
#include "support/json.hpp"

namespace kbuild {

// A compile_commands.json for clangd on the host: the real commands, with the store's paths and in
// Clang's words. `projects` is where the jobs' CMake projects were written. A source that several
// variants compile takes the first one's command.
Json compile_database(const Host& host, Executor& executor, const Project& project,
                      const std::vector<Job>& jobs, const fs::path& projects);

}  // namespace kbuild
