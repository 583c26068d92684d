#pragma once

#include <set>
#include <string_view>

#include "lean/device_parts.hpp"
#include "lean/line_table.hpp"
#include "support/digest.hpp"
#include "support/text.hpp"

namespace kbuild {

// What the last compile of the host's code showed about a text with that outline.
struct HostFacts {
  std::set<std::size_t> reached_bodies;  // The device bodies that it can depend on, by index.
  bool has_line_table = true;
  bool asks_for_places = false;
};

// The project's preprocessed text as the host's compiler takes it. Its digest covers every token
// and every pragma, but for:
// - the device bodies (see device_parts.hpp), with the pragmas on their loops;
// - the literals in the line table (see line_table.hpp);
// - blanks, and where each token stands, unless code asks for that.
// So in `constexpr int n = 4; __global__ void k(int* x) { *x = n + 1; }`, only `*x = n + 1;` is
// left out. It does not matter what names a declaration.
class Outline {
 public:
  // `pieces` are CutText::own. Throws Unprovable.
  explicit Outline(const Strings& pieces);
  Outline(Outline&&) = delete;

  Digest digest(const HostFacts& facts) const;
  std::string line_table() const { return line_table_bytes(lines_); }

  // The pieces to compile for the host. Each device function holds a mark, which reaches the object
  // if the compiler takes it for the host's too, as nvcc does when another declaration says so.
  Strings marked(bool with_line_table) const;

  // What a compiler's host pass makes of device bodies.
  struct Compiler {
    bool instantiates_from_kernels = false;
    bool leaves_lambdas_idle = false;
  };
  // `compiled` is the marked pieces with their imports, and `object` what became of that.
  HostFacts learn(std::string_view compiled, std::string_view object, Compiler compiler) const;

  // The string literals that stand only in device bodies.
  std::set<std::string> device_literals() const;

 private:
  std::size_t offset_of(std::size_t token) const;
  std::vector<bool> left_out(const HostFacts& facts) const;
  bool has_lasting_pragma(const std::vector<bool>& left_out) const;

  std::string source_;
  Preprocessed text_;
  std::vector<LineMarker> places_;
  std::vector<DeviceBody> bodies_;
  std::vector<LineLiteral> lines_;
};

}  // namespace kbuild
