#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "support/files.hpp"
#include "support/text.hpp"

namespace kbuild {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

// An empty variable counts as unset.
std::optional<std::string> variable(const Environment& environment, const std::string& name);

std::optional<fs::path> find_on_path(const Environment& environment, std::string_view program);

struct Command {
  Strings argv;  // argv[0] is a path; PATH is not searched.
  Environment environment;
  bool interactive = false;  // Shares kbuild's terminal instead of having its output collected.
};

struct ProcessResult {
  int status = 0;                 // 128 + N after signal N, as in a shell.
  std::string output;             // Standard output and standard error, interleaved.
  std::uint64_t peak_memory = 0;  // In bytes, of its largest process. Zero if unknown.

  bool succeeded() const { return status == 0; }
};

// Gets the id of the process that the command's own descend from, or zero if there is none.
using ProcessTick = std::function<void(pid_t)>;

// Calls `on_tick` many times a second while the process runs. On `stop`, kills the process and its
// children and throws Interrupted.
ProcessResult run_process(const Command& command, const std::stop_token& stop,
                          const ProcessTick& on_tick = {});

}  // namespace kbuild
