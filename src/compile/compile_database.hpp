#pragma once

#include "generate/job.hpp"
#include "support/json.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// A compile_commands.json for clangd on the host: the real commands, with the store's paths and in
// Clang's words. `projects` is where the jobs' CMake projects were written. A source that several
// variants compile takes the first one's command.
Json compile_database(const Host& host, const Project& project, const std::vector<Job>& jobs,
                      const fs::path& projects);

}  // namespace kbuild
