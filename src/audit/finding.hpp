#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "spec/settings.hpp"
#include "support/json.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// An error would fail on a user's machine. A note says what could not be checked.
enum class Severity : std::uint8_t { note, warning, error };
inline constexpr EnumNames<Severity, 3> severity_name{{"note", "warning", "error"}};

struct Finding {
  std::string check;  // Its stable name in catalog/checks.toml, which also has the remedy.
  Severity severity = Severity::error;
  std::string message;
  std::string file;  // Relative to `folder`.
  std::size_t line = 0;
  fs::path folder;  // The project or the variant, as the user would write it.
  bool without_torch = false;

  std::string place() const;
};

using Findings = std::vector<Finding>;

bool has_errors(const Findings& findings);

// Throws if an entry names no check.
void require_known_checks(const std::vector<IgnoredCheck>& ignored);
Findings without_ignored(Findings findings, const std::vector<IgnoredCheck>& ignored);

// Groups them by check, each group with its remedy. Shows at most `limit` of a group.
std::string describe(const Findings& findings, std::size_t limit);
void report_findings(const Findings& findings, Reporter& reporter);
Json to_json(const Findings& findings);

}  // namespace kbuild
