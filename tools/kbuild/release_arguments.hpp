#pragma once

#include "command_line.hpp"
#include "release/fitness.hpp"

namespace kbuild {

// How the user overrules what `package` and `upload` would refuse.
inline void add_tolerance_flags(CommandLine& command, Tolerance& tolerance) {
  command.flag("--allow-dirty", tolerance.dirty, "Take builds of uncommitted changes");
  command.flag("--allow-stale", tolerance.stale,
               "Take variants that were built from other sources than the project has now");
  command.flag("--allow-failing", tolerance.failing, "Take variants that fail a check");
  command.flag("--allow-api-change", tolerance.api_change,
               "Keep the version though the public API calls for a new one");
}

}  // namespace kbuild
