#pragma once

#include <compare>
#include <cstdint>

namespace kbuild {

// The greater starts first. No two compiles are equal, so one ends before the next fills memory
// with the files between its steps.
struct Priority {
  // Others wait for a variant's own actions, and an error in a binding concerns every variant.
  // After an edit, an error is most likely in what was edited.
  enum class Stage : std::uint8_t { kernel, binding, edited_kernel, edited_binding, variant };

  Stage stage = Stage::variant;
  std::int64_t expected_seconds = 0;
  std::int64_t earliness = 0;  // Falls with each compile that is planned.
  int rank = 0;                // Among the steps of one compile.

  bool is_for_edit() const {
    return stage == Stage::edited_kernel || stage == Stage::edited_binding;
  }

  // For a step that nothing long follows. It lets a few rounds of equal compiles go first, and so
  // is left to fill the cores while the last long steps of a build run.
  Priority deferred(std::size_t cores) const {
    Priority later = *this;
    later.earliness -= 3 * static_cast<std::int64_t>(cores);
    return later;
  }

  auto operator<=>(const Priority&) const = default;
};

}  // namespace kbuild
