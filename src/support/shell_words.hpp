#pragma once

#include "support/text.hpp"

namespace kbuild {

// Splits a command line that a program wrote for the shell into the commands that "&&" joins.
// Throws at anything else that a shell would interpret.
std::vector<Strings> split_commands(std::string_view line);

[[noreturn]] void throw_needs_shell(std::string_view line);

}  // namespace kbuild
