#pragma once

#include "support/json.hpp"

namespace kbuild {

// A table and those within it, in the order given and as a person would lay them out. Keys with an
// empty value are left out. `header` is like "[general]" or "[[a.b]]".
std::string toml_table(const std::string& header, const Json& table);

}  // namespace kbuild
