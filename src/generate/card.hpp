#pragma once

#include <string>

#include "spec/project.hpp"

namespace kbuild {

inline constexpr std::string_view card_file = "CARD.md";

// What is published beside the variants, as far as git tracks it.
struct ProjectExtras {
  bool has_card = false;
  FileSet benchmarks;  // By path in their folder.
  Strings warnings;    // They name what was left out.
};

ProjectExtras find_extras(const Project& project);

// Fills in the project's CARD.md, a Jinja template.
std::string render_card(const Project& project, const FileSet& benchmarks);

}  // namespace kbuild
