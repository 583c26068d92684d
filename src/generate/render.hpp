#pragma once

#include <string>
#include <string_view>

#include "support/json.hpp"

namespace kbuild {

// Renders templates/<name>. Templates pass users' text through cmake(), cmake_flags(),
// quoted() or html(), so that it stays text.
std::string render(std::string_view name, const Json& data);

// Renders a user's own template, in the part of Jinja that kernel cards use.
std::string render_jinja(const std::string& text, const Json& data);

}  // namespace kbuild
