#pragma once

#include <set>
#include <string>
#include <utility>

#include "support/blob.hpp"
#include "support/error.hpp"
#include "support/json.hpp"
#include "support/reporter.hpp"
#include "support/text.hpp"

namespace kbuild {

// Holds what had to make way for an output, and was not kbuild's to remove.
inline constexpr std::string_view kept_folder = ".kbuild-kept";

// Starts the name of a folder in which outputs are written before they are put in place.
inline constexpr std::string_view staging_prefix = ".kbuild-staging-";

// The files that a record says kbuild wrote below some folder. Only these may be removed or
// replaced, and only while they hold the recorded bytes.
class WrittenFiles {
 public:
  // `hash` is a SHA-256, in hex or base64. A path may have several.
  void add(const std::string& path, const std::string& hash) { files_.emplace(path, hash); }
  void add(const FileSet& files);
  void add_under(const fs::path& folder, const WrittenFiles& more);

  // Takes a list of objects with "path" and "sha256", and passes over anything else.
  void add_listed(const Json& list);
  Json to_json() const;

  Strings paths() const;
  bool names(const std::string& path) const;
  bool names_any_below(const std::string& folder) const;
  bool is_unchanged(const fs::path& folder, const std::string& path) const;

  // Removes those that are unchanged and not in `wanted`, and the folders which that empties.
  void remove_from(const fs::path& folder, const FileSet& wanted = {}) const;

  bool operator==(const WrittenFiles&) const = default;

 private:
  std::set<std::pair<std::string, std::string>> files_;
};

// For what is in an output's place, and must stay there.
Error in_the_way(const fs::path& path);

// Whether folders alone, and no link or file, lie on the way from `folder` to `path`.
bool has_clear_way(const fs::path& folder, const fs::path& path);

// Whether `path` is a plain file with this hash.
bool has_digest(const fs::path& path, const Digest& digest);

// The caller holds the lock on `folder`, so these can only be left from a killed run.
void remove_staging_folders(const fs::path& folder);

// Saves `folder`/`path` in `folder`'s kept_folder, under a name that is free, and says so.
void save_aside(const fs::path& folder, const fs::path& path, Reporter& reporter);

// Before `staged` replaces `current`, saves all in `current` that is not in `written`. What was
// added goes into `staged`, and so stays in its place; what was edited or is in the way goes aside.
void keep_foreign_files(const fs::path& current, const WrittenFiles& written,
                        const fs::path& staged, Reporter& reporter);

}  // namespace kbuild
