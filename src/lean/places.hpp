#pragma once

#include <optional>

#include "lean/marks.hpp"

// Code can ask for its own place, or its caller's, without a macro. Preprocessed text has the same
// tokens as its source, but not in the same places, so the answer may differ between the two.
namespace kbuild {

bool asks_for_place_in(const Preprocessed& text, std::size_t begin, std::size_t end);

// The word by which the project's own code asks, or by which it may call a function whose default
// argument does, such as `note` after `void note(int line = __builtin_LINE());`.
std::optional<std::string> word_asking_for_place(const Preprocessed& text,
                                                 const std::vector<Declaration>& all);

}  // namespace kbuild
