#pragma once

#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// As in kernel-builder, every source has this folder on its include path, after its table's own.
inline constexpr std::string_view default_include = "csrc";

// Sources that are compiled the same way: one CMake object library.
struct CompileGroup {
  std::string name;
  Strings components;  // More than one if the sources stand in several tables.
  Language language = Language::cxx;
  bool in_hipified_tree = false;
  Strings sources;
  Strings includes;
  Strings flags;
  // If its tables differ in their instruction sets: each one's options, which `flags` then lacks.
  std::vector<Strings> cpu_flags_by_table;
  GpuArchs archs;
  bool has_raised_standard = false;  // Its tables name one that Torch's headers refuse.
  bool relocatable = false;          // Its device code needs a device link.
  bool sets_target = false;          // A pragma may choose its instruction set.
  bool uses_python = false;          // Under [torch-extension]: it gets one Python's headers.
  bool always_hipified = false;      // No source is tried as it is written.
  std::string cutlass;               // Its layer, if the tables have several.
};

// Throws unless CMake can name it.
const std::string& checked_path(const Entry& entry);

// Whether a flag, such as -include, may name one of these files.
bool may_name_one(const Strings& flags, const std::set<std::string>& paths);

// Each source is in exactly one group. Groups for the baseline CPU come first, and among those the
// binding's.
std::vector<CompileGroup> plan_compile_groups(const Project& project, const Variant& variant);

}  // namespace kbuild
