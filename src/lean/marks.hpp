#pragma once

#include "lean/declarations.hpp"

namespace kbuild {

// What the attributes in a run of tokens say.
struct Marks {
  bool device = false;  // A device function, or a variable in one of the GPU's memories.
  bool host = false;
  bool kernel = false;
  bool managed = false;
  bool used = false;
};

Marks marks_in(const Preprocessed& text, std::size_t begin, std::size_t end);

// Of the declaration itself, without those of a lambda in a default argument or an initialiser.
Marks own_marks(const Preprocessed& text, const Declaration& one);

inline std::size_t head_end(const Declaration& one) { return one.body != 0 ? one.body : one.end; }
inline bool has_members(const Declaration& one) {
  return one.body != 0 && one.kind != Declaration::Kind::function;
}

bool head_has(const Preprocessed& text, const Declaration& one,
              std::initializer_list<std::string_view> words);
// Likewise, but only before its parameters or its initialiser, and outside all brackets.
bool has_specifier(const Preprocessed& text, const Declaration& one,
                   std::initializer_list<std::string_view> words);

// False only for the shapes that are known to define no variable whose initialiser runs.
bool may_run_at_load_time(const Preprocessed& text, const Declaration& one,
                          const Declaration& parent);

}  // namespace kbuild
