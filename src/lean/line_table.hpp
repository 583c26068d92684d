#pragma once

#include "lean/line_marker.hpp"
#include "lean/marks.hpp"

// A line that is added to a kernel moves each __LINE__ below it, and Torch's checks are full of
// those. So a --dev host object reads them from a table, which is filled in anew after each edit.
//
// An entry has the literal's type and value, but no compiler can see the value. So it does not
// matter whether a literal really came from __LINE__: code that needs it as a constant, as in
// `launch<Site{__FILE__, 256}.threads>()`, does not compile, and then gets no table.
//
// Some code compiles either way, but means something else once it is no constant: a lambda would
// capture `const int id = hash(__FILE__, __LINE__);`. So an entry stands only in what can never be
// one: what is thrown, written to a standard stream, or passed to a function that is not constexpr.
// A string's entry has an address of its own, so it is never passed to the project's code.
namespace kbuild {

inline constexpr std::string_view line_section = ".kbuild_lines";
inline constexpr std::string_view line_entry_prefix = "kbuild_line_";

// A number, or the adjacent strings that one stands in.
struct LineLiteral {
  std::size_t begin = 0;  // These two count tokens.
  std::size_t end = 0;
  bool is_string = false;
  std::string bytes;
};

// The place of each token of `text`, which was read from `source`.
std::vector<LineMarker> token_places(std::string_view source, const Preprocessed& text);

// Those that stand next to their file's name, in code that only ever runs with the program.
std::vector<LineLiteral> line_literals(const Preprocessed& text,
                                       const std::vector<Declaration>& all,
                                       const std::vector<LineMarker>& places);

// The expression that stands for the literal with this index.
std::string line_entry(std::size_t index, const LineLiteral& literal);
// C++ that declares the entries, and makes room for them in line_section.
std::string declare_line_table(const std::vector<LineLiteral>& literals);
std::string line_table_bytes(const std::vector<LineLiteral>& literals);

}  // namespace kbuild
