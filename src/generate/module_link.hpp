#pragma once

#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// What the link of one module needs besides its objects.
struct ModuleLink {
  Strings flags;
  Strings libraries;  // Prebuilt ones, by path in the project.
  // Those, and the listed files that the flags may name. For a [library], the headers that it
  // ships.
  FileSet inputs;
  FileSet shipped;  // The shared libraries, by path in the variant.
};

ModuleLink plan_module_link(const Project& project, const Variant& variant);

// As GCC reads it after '@'.
std::string response_file_of(const Strings& flags);

}  // namespace kbuild
