#include "engine/publish.hpp"

#include <algorithm>

#include "engine/metadata.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr std::string_view staging_prefix = ".kbuild-staging-";

bool is_up_to_date(const fs::path& folder, const FileSet& files) {
  return fs::is_directory(fs::symlink_status(folder)) &&
         std::ranges::equal(read_variant_folder(folder), files, [](const auto& a, const auto& b) {
           return a.first == b.first && a.second.digest() == b.second.digest();
         });
}

}  // namespace

void publish(const fs::path& out, const std::map<std::string, FileSet>& folders,
             const FileSet& files) {
  fs::create_directories(out);
  const FileLock lock = FileLock::acquire(out);
  for (const auto& entry : fs::directory_iterator(out)) {
    // Under the lock, these can only be left from a killed run.
    if (entry.path().filename().string().starts_with(staging_prefix)) {
      remove_tree(entry.path());
    }
  }
  const TempDir staging(out, staging_prefix);
  Strings changed;
  for (const auto& [name, contents] : folders) {
    if (!is_up_to_date(out / name, contents)) {
      write_files(contents, staging.path() / name);
      changed.push_back(name);
    }
  }
  write_files(files, staging.path());
  for (const std::string& name : changed) {
    replace_folder(staging.path() / name, out / name);
  }
  for (const auto& [name, blob] : files) {
    fs::rename(staging.path() / name, out / name);
  }
}

}  // namespace kbuild
