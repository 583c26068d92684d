#pragma once

#include <cstdint>
#include <vector>

#include "lean/declarations.hpp"

namespace kbuild {

enum class Fate : std::uint8_t { dropped, declared, kept };

// What becomes of each declaration in a device pass; see lean_text.hpp for the argument. Only a
// function is cut down to being declared. Throws Unprovable.
std::vector<Fate> select_declarations(const Preprocessed& text,
                                      const std::vector<Declaration>& declarations);

// Whether a pragma is about the statement or declaration after it, and so must go when that goes.
bool is_attached(std::string_view pragma);

}  // namespace kbuild
