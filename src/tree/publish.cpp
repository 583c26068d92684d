#include "tree/publish.hpp"

#include <algorithm>

#include "support/text.hpp"
#include "tree/metadata.hpp"
#include "tree/variant_record.hpp"

namespace kbuild {
namespace {

bool is_up_to_date(const fs::path& folder, const FileSet& files) {
  return fs::is_directory(fs::symlink_status(folder)) &&
         std::ranges::equal(read_variant_folder(folder), files, [](const auto& a, const auto& b) {
           return a.first == b.first && a.second.digest() == b.second.digest() &&
                  (!b.second.is_executable() || is_executable(a.second.file()));
         });
}

}  // namespace

void publish(const fs::path& out, const std::map<std::string, FileSet>& folders,
             Reporter& reporter) {
  fs::create_directories(out);
  const FileLock lock = FileLock::acquire(out);
  remove_staging_folders(out);
  const TempDir staging(out, staging_prefix);
  Strings changed;
  for (const auto& [name, contents] : folders) {
    if (!is_up_to_date(out / name, contents)) {
      write_files(contents, staging.path() / name);
      keep_foreign_files(out / name, require_replaceable_variant(out / name), staging.path() / name,
                         reporter);
      changed.push_back(name);
    }
  }
  for (const std::string& name : changed) {
    replace_folder(staging.path() / name, out / name);
  }
}

}  // namespace kbuild
