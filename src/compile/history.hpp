#pragma once

#include <map>
#include <optional>
#include <string>

#include "exec/action.hpp"
#include "store/action_result.hpp"

namespace kbuild {

// What the last compile of a source in a variant was like. It guides scheduling and the choice of
// speed-ups, and never decides a result, so losing it costs only time.
struct CompileHistory {
  KeyParts key_parts;
  Strings argv;
  std::map<std::string, std::string> read;  // Each file's digest.
  Cost cost;
  std::string failed_lean;        // Names the words for which lean headers failed.
  std::string preamble;           // Names the includes that start the source.
  std::size_t same_preamble = 0;  // Compiles in a row with those, and equal headers.

  static std::optional<CompileHistory> load(const fs::path& file);
  void save(const fs::path& file) const;

  // The files that it read and that `action` would find changed.
  Strings changed_files(const Action& action) const;

  // All that keeps `action` from having that compile's result.
  Strings changes(const Action& action) const;
};

}  // namespace kbuild
