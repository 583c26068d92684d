#pragma once

#include "command_line.hpp"
#include "release/gate.hpp"

namespace kbuild {

// How the user overrules what the gate would refuse.
inline void add_tolerance_flags(CommandLine& command, Tolerance& tolerance,
                                bool Tolerance::* except = nullptr) {
  for (const auto& [field, name, help] : tolerance_options) {
    if (field != except) {
      command.flag(name, tolerance.*field, help);
    }
  }
}

}  // namespace kbuild
