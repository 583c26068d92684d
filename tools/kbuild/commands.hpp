#pragma once

#include "command_line.hpp"

namespace kbuild {

void add_build(CommandLine& root);
void add_list_variants(CommandLine& root);
void add_generate(CommandLine& root);
void add_lock(CommandLine& root);
void add_shell(CommandLine& root);
void add_toolchain(CommandLine& root);
void add_doctor(CommandLine& root);

}  // namespace kbuild
