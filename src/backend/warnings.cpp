#include "backend/warnings.hpp"

#include "lean/preprocessed.hpp"
#include "support/text.hpp"

namespace kbuild {

std::optional<std::string> doubtful_warning(const std::string& printed) {
  constexpr const char* trusted =
      "-W(#.*|attributes|c\\+\\+[0-9]+-.*|cpp|deprecated-declarations|format=?|ignored-attributes|"
      "(sometimes-)?uninitialized|pass-failed.*|reorder.*|return-type|sign-compare|switch|"
      "unknown-pragmas|unused-(but-set-variable|const-variable|local-typedefs?|parameter|result|"
      "variable)|vla.*|writable-strings|write-strings)";
  for (const std::string& line : split(printed, "\n")) {
    // Colours may stand around the word and the option.
    const auto option = match(line, ".*warning: .* \\[[^]-]*(-W[^]\x1b]*).*");
    if (option && !match(option->front(), trusted)) {
      return option->front();
    }
  }
  return std::nullopt;
}

void require_trusted_warnings(const std::string& printed) {
  if (const auto option = doubtful_warning(printed)) {
    throw Unprovable("a macro may excuse its warning " + *option);
  }
}

}  // namespace kbuild
