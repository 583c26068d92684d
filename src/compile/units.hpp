#pragma once

#include "compile/compile.hpp"

namespace kbuild {

// A source of a variant, with the files that its compile sees.
struct Unit {
  CompileCommand command;
  InputFolderPtr generated;
  InputFolderPtr as_written;
  InputFolderPtr converted;  // Null outside the hipified tree.
  bool sees_all = false;
  // If it is compiled as written: each "FILE:LINE" at which its converted copy would read
  // otherwise.
  Strings partings;
};

// Without `converted`, the wanted units that hipify has no part in. With hipify's output, the
// others.
std::vector<Unit> plan_units(BuildScope& scope, const Job& job,
                             const std::vector<CompileCommand>& commands,
                             std::optional<FileSet> converted);

Action compile_action(const BuildScope& scope, const Job& job, const Unit& unit);

// Finds out whether a unit with a trial compiles as it is written. The verdict clears its trial.
Action trial_action(const BuildScope& scope, const Job& job, const Unit& unit);
// For --dev: the place in the cache of a verdict with which the unit has compiled. It lasts while
// the directives, and the lines that hipify changes, are the same. If it changes an #if, it lasts
// until the next edit.
Action kept_verdict(const Action& trial, const Unit& unit);
void take_verdict(const BuildScope& scope, const FileSet& outputs, Unit& unit);
// Throws if a converted source and one that is compiled as written disagree about a header.
void require_agreement_on_headers(const BuildScope& scope, const Job& job,
                                  const std::vector<Unit>& units);

}  // namespace kbuild
