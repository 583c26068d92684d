#pragma once

#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// Sources that are compiled the same way: one CMake object library.
struct CompileGroup {
  std::string name;
  Strings components;  // More than one if the sources stand in several tables.
  Language language = Language::cxx;
  bool in_hipified_tree = false;
  Strings sources;
  Strings includes;
  Strings flags;
  GpuArchs archs;
  bool relocatable = false;  // Its device code needs a device link.
  std::string cutlass;       // Its layer, if the tables have several.
};

// The binding's groups come first. Each source is in exactly one group.
std::vector<CompileGroup> plan_compile_groups(const Project& project, const Variant& variant);

}  // namespace kbuild
