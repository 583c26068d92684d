#pragma once

#include <array>
#include <string>
#include <vector>

#include "support/reporter.hpp"
#include "support/text.hpp"

namespace kbuild {

// What the user insists on releasing.
struct Tolerance {
  bool failing = false;
  bool debug = false;
  bool fewer_archs = false;
  bool dirty = false;
  bool stale = false;
  bool mixed_sources = false;
  bool api_change = false;
};

struct ToleranceOption {
  bool Tolerance::* field;
  const char* name;
  const char* help;
};

inline constexpr auto tolerance_options = std::to_array<ToleranceOption>({
    {&Tolerance::failing, "--allow-failing", "Take variants that fail a check"},
    {&Tolerance::debug, "--allow-debug", "Take --debug builds"},
    {&Tolerance::fewer_archs, "--allow-fewer-archs", "Take builds that --gpu-arch has narrowed"},
    {&Tolerance::dirty, "--allow-dirty", "Take builds of uncommitted changes"},
    {&Tolerance::stale, "--allow-stale",
     "Take variants that were built from other sources than the project has now"},
    {&Tolerance::mixed_sources, "--allow-mixed-sources",
     "Let variants of different sources stand together"},
    {&Tolerance::api_change, "--allow-api-change",
     "Keep the version though the public API calls for a new one"},
});

// One reason not to release.
struct Refusal {
  std::string message;
  Strings lines;  // The files or variants at fault.
  std::string remedy;
  bool Tolerance::* overruled_by = nullptr;
};

// Gathers the reasons against a release, so that the user learns of all in one run.
class Gate {
 public:
  Gate(const Tolerance& tolerance, Reporter& reporter)
      : tolerance_(tolerance), reporter_(reporter) {}

  // A refusal that the user has overruled becomes a warning.
  void refuse(const Refusal& refusal);

  bool is_open() const { return errors_.empty(); }
  void require_open() const;

 private:
  Tolerance tolerance_;
  Reporter& reporter_;
  std::vector<Error> errors_;
};

}  // namespace kbuild
