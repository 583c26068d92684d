#pragma once

#include "audit/regressions.hpp"
#include "support/line_alignment.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

struct DiffRequest {
  fs::path before;
  fs::path after;
  Strings variants;  // Globs. Empty: all.
  SurveyFilter filter;
  std::vector<Threshold> thresholds;
  bool disassemble = false;  // The one kernel that the rest selects.
  bool offline = false;
  bool allow_stale = false;
};

struct Disassembly {
  std::string variant;
  std::string arch;
  std::string kernel;
  std::vector<AlignedLine> lines;
};

struct DiffOutcome {
  CodeComparison variants;
  std::vector<Regression> regressions;
  std::optional<Disassembly> disassembly;
};

DiffOutcome diff_builds(const Host& host, const DiffRequest& request);

}  // namespace kbuild
