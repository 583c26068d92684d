#pragma once

#include <optional>
#include <string>

namespace kbuild {

// GCC and Clang hold many warnings back for code from a macro, as for `memset(p, 1, PAD)` where PAD
// is 0, or because they know a value. Preprocessed text has no macros, and a line table hides
// values. So only the kinds that turn on neither can be trusted there. Gives the option of the
// first warning of any other kind.
std::optional<std::string> doubtful_warning(const std::string& printed);

// Throws Unprovable if there is one.
void require_trusted_warnings(const std::string& printed);

}  // namespace kbuild
