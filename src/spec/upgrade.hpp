#pragma once

#include <string>

#include "spec/document.hpp"

namespace kbuild {

// The text of the same spec in the newest edition. It edits lines in place, so comments and layout
// stay, and it checks that the result reads as the same value.
std::string upgrade_spec(const Node& document, bool is_yaml);

}  // namespace kbuild
