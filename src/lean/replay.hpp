#pragma once

#include <map>
#include <set>

#include "lean/preprocessed.hpp"
#include "support/text.hpp"

// A replay preprocesses the project's files again without reading the toolchain's headers.
//
// An import is an #include of the toolchain in a project's file; the compiler's prelude is the
// first. A real run records each import's text, and what it did to the macros. In a replay a
// stand-in does only the latter. An import's text follows from the imports and the project's macros
// before it, so while those are the same, the recorded texts and the replayed ones add up to a real
// run's.
namespace kbuild {

// The output of a preprocessor that lists macros and includes (-dD -dI), cut at its imports.
struct CutText {
  // Throws Unprovable.
  explicit CutText(std::string_view preprocessed);

  Strings imports;
  Strings own;    // The project's text after each import.
  Strings names;  // Of each import, as the #include spells it.
  std::string macro_in_pragma;
  std::set<std::string> own_files;
  std::set<std::string> toolchain_files;
  std::set<std::string> imported_files;  // The project's files that an import reads.

  bool defines(std::string_view macro) const;
  // The imports' names, the project's macros, pragmas and files before the first `count` of them,
  // and each later #undef, which could make a header that was skipped be read again.
  std::string import_history(std::size_t count) const;
};

inline constexpr std::string_view stand_in_folder = "/kbuild/imports";
inline constexpr std::string_view prelude_stand_in = "kbuild_prelude.h";

// What a header's `pop_macro` pragmas name, with an empty name for each that is not plain to see.
std::set<std::string> restored_macros(std::string_view header);

// The files of stand_in_folder. -dD misses what such a pragma does, so where that can matter,
// `last_macros` is what -dM gives for the same source.
std::map<std::string, std::string> stand_ins(const CutText& real, std::string_view last_macros);

// A preprocessor's command, made to read stand_in_folder.
Strings replaying(const Strings& argv);

// A replay cannot know __COUNTER__. This gives each use of a name that is made up from that, as
// TORCH_LIBRARY_IMPL does, and throws Unprovable if it is used in any other way.
std::string counted_names(const CutText& replay);

// Whether a replay gave the real tokens. Names may differ in their number from __COUNTER__.
bool is_faithful(const CutText& replay, const CutText& real);

// The texts in turn. imports_of() takes them apart again, after pruning too.
std::string spliced(const Strings& imports, const Strings& own);
Strings imports_of(std::string_view spliced_text);

}  // namespace kbuild
