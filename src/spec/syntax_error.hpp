#pragma once

#include <string>

#include "support/error.hpp"

namespace kbuild {

// Names the cause where it is something that pasting leaves behind; else gives `usual_hint`.
Error syntax_error(const std::string& message, const Location& where,
                   const std::string& usual_hint);

}  // namespace kbuild
