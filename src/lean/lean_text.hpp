#pragma once

#include <set>
#include <string>
#include <string_view>

#include "lean/selection.hpp"
#include "support/text.hpp"

namespace kbuild {

// Lean headers: a device pass's real preprocessed text, less the library code that cannot matter.
//
// Why the device code stays the same:
// - The real preprocessor has run on the real headers, so every macro, branch and count is settled.
//   Every token that stays keeps its line and column, and every pragma with a lasting effect stays.
// - C++ finds a declaration only by its name. One goes only if no pragma and nothing that stays
//   spells that name, or the name of a namespace around it. So each look-up, by argument too, finds
//   all that it did.
// - What acts without being named stays: data members, special and virtual members, operators,
//   using-directives, a template's assertions, the names that compilers look up themselves, and any
//   shape that is not known.
// - What an image holds unasked stays: kernels, device variables, and the code that can instantiate
//   one.
// - A host function that is no template and cannot run at compile time gives device code nothing
//   but its signature, so it is only declared. If device code called it all the same, the image
//   would name it: symbol_order.hpp refuses that in PTX, and HIP's linker does.
// - Code that goes may have been the first to use one of a library's templates or constants. That
//   changes only the order of symbols, which symbol_order.hpp rules out for each image.
struct LeanText {
  // Throws Unprovable.
  explicit LeanText(std::string_view preprocessed, Purpose purpose = Purpose::device_pass,
                    const Strings& also_spelled = {});

  std::string text;
  Strings spelled;  // These two are as in Selected.
  Strings awaited;
  // The namespaces, classes, functions and variables that the toolchain declares at file scope.
  std::set<std::string, std::less<>> toolchain_names;
  std::set<std::string, std::less<>> author_words;
  std::string kernel_choice;  // Of a device unit; see kernel_roots.hpp.
  // Only --dev fills this in: string literals that no code but the author's device code has.
  // Dropped code can change their symbols' numbers, but not their order, and so not the machine
  // code.
  std::set<std::string> device_literals;
  // A macro that a pragma spells, if the text lists its macros (-dD).
  std::string macro_in_pragma;
  std::string word_asking_for_place;  // See places.hpp.
};

std::string first_macro_in_pragma(const Preprocessed& text);

}  // namespace kbuild
