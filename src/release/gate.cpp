#include "release/gate.hpp"

#include <fmt/format.h>

namespace kbuild {

void Gate::refuse(const Refusal& refusal) {
  const std::string detail = refusal.lines.empty() ? "" : "  " + join(refusal.lines, "\n  ");
  std::string hint = refusal.remedy;
  for (const auto& [field, name, help] : tolerance_options) {
    if (field != refusal.overruled_by) {
      continue;
    }
    if (tolerance_.*field) {
      reporter_.warning(refusal.message + (detail.empty() ? "" : "\n" + detail));
      return;
    }
    hint += fmt::format(", or pass {}", name);
  }
  errors_.emplace_back(refusal.message, ErrorParts{.detail = detail, .hint = hint});
}

void Gate::require_open() const {
  if (errors_.empty()) {
    return;
  }
  if (errors_.size() == 1) {
    throw Error(errors_.front());
  }
  std::string detail;
  for (std::size_t i = 0; i < errors_.size(); ++i) {
    const ErrorParts& parts = errors_[i].parts();
    detail += fmt::format("{}. {}\n{}{}  hint: {}\n", i + 1, errors_[i].what(), parts.detail,
                          parts.detail.empty() ? "" : "\n", parts.hint);
  }
  throw Error(fmt::format("there are {} reasons not to release this", errors_.size()),
              {.detail = detail});
}

}  // namespace kbuild
