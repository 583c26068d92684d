#include "tree/recorded_folder.hpp"

#include <fmt/format.h>

#include "support/error.hpp"

namespace kbuild {
namespace {

constexpr int record_format = 1;

}  // namespace

RecordedFolder::RecordedFolder(fs::path folder, const fs::path& record)
    : folder_(std::move(folder)), record_(folder_ / record) {}

WrittenFiles RecordedFolder::written() const {
  WrittenFiles files;
  const bool exists = fs::is_regular_file(fs::symlink_status(record_));
  const Json record = Json::parse(exists ? read_file(record_) : "", nullptr, false);
  if (!record.is_object() || !record.contains("format") || !record.contains("files")) {
    return files;
  }
  if (record.at("format") != record_format) {
    throw Error(fmt::format("{} is not a record of format {}", record_.string(), record_format),
                {.hint = "upgrade kbuild, or choose another folder"});
  }
  files.add_listed(record.at("files"));
  return files;
}

void RecordedFolder::record(const WrittenFiles& files) const {
  if (files == WrittenFiles{}) {
    fs::remove(record_);
    return;
  }
  const TempDir staging(record_.parent_path(), staging_prefix);
  write_file(staging.path() / "record",
             to_text({{"format", record_format}, {"files", files.to_json()}}));
  fs::rename(staging.path() / "record", record_);
}

// Takes what must be left to the user out of `files`. Gives those of the rest that need writing.
FileSet RecordedFolder::settle_conflicts(FileSet& files, const WrittenFiles& before,
                                         OnConflict on_conflict, Reporter& reporter) const {
  FileSet changed;
  Strings left;
  for (const auto& [path, blob] : FileSet(files)) {
    const fs::file_status status = fs::symlink_status(folder_ / path);
    const bool is_blocked = !has_clear_way(folder_, path) || fs::is_directory(status);
    if (!is_blocked && has_digest(folder_ / path, blob.digest())) {
      // The user's own copy does not become kbuild's by being equal.
      if (on_conflict == OnConflict::leave && !before.names(path)) {
        files.erase(path);
      }
    } else if (!is_blocked && (!fs::exists(status) || before.is_unchanged(folder_, path))) {
      changed.emplace(path, blob);
    } else if (on_conflict == OnConflict::leave) {
      files.erase(path);
      left.push_back((folder_ / path).lexically_normal());
    } else if (is_blocked) {
      throw Error(fmt::format("cannot write {}: a link, a file or a folder is in the way",
                              (folder_ / path).string()),
                  {.hint = "move it away, or choose another --out"});
    } else {
      save_aside(folder_, path, reporter);
      changed.emplace(path, blob);
    }
  }
  if (!left.empty()) {
    reporter.warning(fmt::format(
        "{}{} is left as it is, since it is not known to be as kbuild wrote it; delete it to have "
        "it written anew",
        left.front(), left.size() > 1 ? fmt::format(", like {} more,", left.size() - 1) : ""));
  }
  return changed;
}

void RecordedFolder::update(FileSet files, OnConflict on_conflict, Reporter& reporter) const {
  fs::create_directories(folder_);
  const FileLock lock = FileLock::acquire(folder_);
  remove_staging_folders(folder_);
  const WrittenFiles before = written();
  before.remove_from(folder_, files);
  const FileSet changed = settle_conflicts(files, before, on_conflict, reporter);
  if (!changed.empty()) {
    const TempDir staging(folder_, staging_prefix);
    write_files(changed, staging.path());
    // After a crash, the record then names each file whether it is the old one or the new.
    WrittenFiles either = before;
    either.add(changed);
    record(either);
    for (const std::string& path : keys_of(changed)) {
      fs::create_directories((folder_ / path).parent_path());
      fs::rename(staging.path() / path, folder_ / path);
    }
  }
  WrittenFiles after;
  after.add(files);
  if (!changed.empty() || after != before) {
    record(after);
  }
}

}  // namespace kbuild
