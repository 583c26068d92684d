#pragma once

#include <string>
#include <string_view>

#include "support/json.hpp"

namespace kbuild {

// Renders templates/<name>. Templates pass users' text through cmake(), cmake_flags() or
// quoted(), so that it stays text.
std::string render(std::string_view name, const Json& data);

}  // namespace kbuild
