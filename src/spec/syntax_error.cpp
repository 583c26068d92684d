#include "spec/syntax_error.hpp"

#include "support/text.hpp"

namespace kbuild {

Error syntax_error(const std::string& message, const Location& where,
                   const std::string& usual_hint) {
  const std::string& text = where.source->text;
  std::string hint = usual_hint;
  if (trim(text).starts_with("```")) {
    hint = "remove the ``` lines of Markdown around the text";
  } else if (text.contains("\u00A0")) {
    hint = "the file holds no-break spaces; replace them with plain ones";
  } else if (text.contains("\u201C") || text.contains("\u2018")) {
    hint = "the file holds typographic quotes; replace them with straight ones";
  } else if (message.contains("escape") || message.contains("hex")) {
    hint =
        "in double quotes, a backslash starts an escape; write '/' between folders, or double it";
  }
  return Error(message, {.where = where, .hint = hint});
}

}  // namespace kbuild
