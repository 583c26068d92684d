#pragma once

#include <optional>
#include <string>

#include "lean/preprocessed.hpp"
#include "support/text.hpp"

namespace kbuild {

// A directive that may still be in force at the end of `text`, and may change the code after it.
std::optional<std::string> lasting_directive(const Preprocessed& text);

// The warnings, such as -Wshadow, that a pragma turns off anywhere in `text`.
Strings silenced_warnings(const Preprocessed& text);

// An attribute that a precompiled header may not keep as the source has it. `init_priority` is
// lost, and `optimize` leaves some of its options set after its own function.
std::optional<std::string> unsavable_attribute(const Preprocessed& text);

// A macro of the compiler's or of the command line's that `text`, a -dD listing, leaves undefined.
std::optional<std::string> removed_initial_macro(const Preprocessed& text);

}  // namespace kbuild
