#pragma once

#include <cstdint>

#include "tree/written_files.hpp"

namespace kbuild {

inline constexpr std::string_view written_record_file = ".kbuild-written.json";

// What becomes of a file that is in an output's place, and is not as kbuild wrote it.
enum class OnConflict : std::uint8_t { leave, save_aside };

// A folder in which kbuild's files may stand among the user's, with a record of which are kbuild's.
// The record depends only on those files, and is absent when there are none.
class RecordedFolder {
 public:
  explicit RecordedFolder(fs::path folder, const fs::path& record = written_record_file);

  // Empty if the record is missing or damaged.
  WrittenFiles written() const;
  void record(const WrittenFiles& files) const;

  // Writes `files`, each by rename, and removes what kbuild wrote earlier and is not among them.
  void update(FileSet files, OnConflict on_conflict, Reporter& reporter) const;

 private:
  FileSet settle_conflicts(FileSet& files, const WrittenFiles& before, OnConflict on_conflict,
                           Reporter& reporter) const;

  fs::path folder_;
  fs::path record_;
};

}  // namespace kbuild
