#pragma once

#include "generate/compile_groups.hpp"
#include "generate/framework.hpp"
#include "support/include_graph.hpp"

namespace kbuild {

// How sources learn the ops id. As a flag on every command, it would make each edit recompile all.
struct IdUsers {
  std::set<std::string> compiled_in;  // These get the framework's macro.
  // These pass that macro only to those of registration.h, which then take the id from the link.
  std::set<std::string> linked;
};

IdUsers find_id_users(const std::vector<CompileGroup>& groups, const IncludeGraph& graph,
                      const FrameworkRules& framework);

// The linker script that gives the id to those that are `linked`.
std::string id_linker_script(const std::string& ops_id);

}  // namespace kbuild
