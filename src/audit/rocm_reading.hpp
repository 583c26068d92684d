#pragma once

#include <deque>
#include <map>
#include <span>

#include "audit/conditions.hpp"
#include "generate/job.hpp"

namespace kbuild {

// Whether the compiler for ROCm sees a piece of text.
enum class Presence : std::uint8_t { absent, unsure, present };

struct SourcePlace {
  std::string file;
  std::size_t line = 0;
};

struct SourceOffset {
  std::string file;
  std::size_t offset = 0;  // In its text with_line_feeds().

  auto operator<=>(const SourceOffset&) const = default;
};

std::string with_line_feeds(std::string_view text);

// From an #if to its #endif.
struct Conditional {
  SourcePlace place;  // Of its first test of CUDA, or else of its first.
  std::string test;
  bool tests_cuda = false;
  bool tests_rocm = false;

  // Otherwise it has nothing to do with the port, or its author has thought of ROCm.
  bool is_cuda_only() const { return tests_cuda && !tests_rocm; }
};

struct Branch {
  const Conditional* conditional = nullptr;
  const Branch* outer = nullptr;  // It may be around an #include of the file.
  Presence own = Presence::present;
  Presence presence = Presence::present;  // With the outer ones.

  // The innermost CUDA-only conditional around it, but inside of `limit`.
  const Conditional* cuda_only(const Branch* limit = nullptr) const;
  // The CUDA-only conditional for which it is absent, unless another keeps it out too.
  const Conditional* lost_to() const;
};

struct BranchToken {
  std::string_view text;
  const Branch* branch = nullptr;
};
using BranchTokens = std::span<const BranchToken>;

// A function, a macro or a variable outside of any function.
struct Definition {
  std::string_view name;
  const Branch* branch = nullptr;
  BranchTokens head;  // Of a function.
  BranchTokens body;  // With what is absent.
  bool is_function = false;
  bool is_template = false;
  bool is_kernel = false;
};

// The project's files as one table's GPU sources have them under ROCm. It runs no preprocessor and
// sees no toolchain, so it is unsure of any test that is not about the platform.
class RocmReading {
 public:
  RocmReading(const Job& job, const std::vector<const CompileGroup*>& groups);
  RocmReading(const RocmReading&) = delete;
  RocmReading& operator=(const RocmReading&) = delete;

  const std::vector<Definition>& definitions() const { return definitions_; }
  // `brace` opens a function's body.
  const SourceOffset& offset_after(const BranchToken& brace) const;

 private:
  struct Macro {
    MacroFacts facts;
    bool is_cuda = false;  // Only CUDA defines it, or it depends on one of those.
  };
  struct OpenConditional;

  Macro macro(std::string_view name, const std::string& path) const;
  void read(const std::string& path, const Branch* outer);
  void include(const std::string& path, const std::string& operand, const Branch* branch);
  void define(const std::string& path, const std::string& operand, const Branch* branch);
  const Branch* enter(OpenConditional& open, const std::string& keyword, const std::string& operand,
                      const SourcePlace& place);
  const Branch* unsure_within(const Branch* outer);

  const CMakeProject& cmake_;
  bool is_converted_ = false;
  bool is_tried_ = false;
  std::map<std::string, Macro, std::less<>> macros_;
  std::map<std::string, Presence> read_;
  std::size_t depth_ = 0;
  std::deque<std::string> texts_;
  std::deque<std::vector<BranchToken>> tokens_;
  std::deque<Conditional> conditionals_;
  std::deque<Branch> branches_;
  std::vector<Definition> definitions_;
  std::map<const BranchToken*, SourceOffset> bodies_;
};

// Whether a directive of the text names one of CUDA's or ROCm's macros.
bool may_test_platform(const std::string& text);

}  // namespace kbuild
