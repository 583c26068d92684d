#pragma once

#include <string>

#include "spec/project.hpp"

namespace kbuild {

inline constexpr std::string_view card_file = "CARD.md";

// Fills in the project's CARD.md, a Jinja template.
std::string render_card(const Project& project);

// The project's benchmarks folder. Empty if it has none.
FileSet read_benchmarks(const Project& project);

}  // namespace kbuild
