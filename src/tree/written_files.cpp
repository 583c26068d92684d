#include "tree/written_files.hpp"

#include <fmt/format.h>

#include "tree/metadata.hpp"

namespace kbuild {
namespace {

bool is_present(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

bool is_plain_file(const fs::path& path) { return fs::is_regular_file(fs::symlink_status(path)); }

bool are_equal_files(const fs::path& first, const fs::path& second) {
  return is_plain_file(first) && has_digest(second, Digest::of_file(first));
}

// Python writes these on import, and again when they are missing.
bool is_bytecode(const fs::path& path) {
  return path.parent_path().filename() == "__pycache__" && path.extension() == ".pyc";
}

void remove_bytecode_of(const fs::path& module) {
  const fs::path cache = module.parent_path() / "__pycache__";
  if (!fs::is_directory(fs::symlink_status(cache))) {
    return;
  }
  for (const fs::path& entry : folder_entries(cache)) {
    if (is_bytecode(entry) && entry.filename().string().starts_with(module.stem().string() + ".")) {
      fs::remove(entry);
    }
  }
  if (fs::is_empty(cache)) {
    fs::remove(cache);
  }
}

// The original stays until its folder is swapped out, so a crash loses nothing.
void duplicate(const fs::path& from, const fs::path& to) {
  fs::create_directories(to.parent_path());
  std::error_code failure;
  fs::create_hard_link(from, to, failure);
  if (failure) {
    fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }
}

// All but the folders that hold something, sorted.
Strings leaves_of(const fs::path& folder) {
  Strings paths;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_directory() || fs::is_empty(entry.path())) {
      paths.push_back(entry.path().lexically_relative(folder));
    }
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

void WrittenFiles::add(const FileSet& files) {
  for (const auto& [path, blob] : files) {
    add(path, blob.digest().hex());
  }
}

void WrittenFiles::add_under(const fs::path& folder, const WrittenFiles& more) {
  for (const auto& [path, hash] : more.files_) {
    add(folder / path, hash);
  }
}

void WrittenFiles::add_listed(const Json& list) {
  for (const Json& entry : list) {
    if (entry.is_object() && entry.value("path", Json()).is_string() &&
        entry.value("sha256", Json()).is_string()) {
      add(entry.at("path"), entry.at("sha256"));
    }
  }
}

Json WrittenFiles::to_json() const {
  Json list = Json::array();
  for (const auto& [path, hash] : files_) {
    list.push_back({{"path", path}, {"sha256", hash}});
  }
  return list;
}

Strings WrittenFiles::paths() const {
  Strings paths = keys_of(files_);
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  return paths;
}

bool WrittenFiles::names(const std::string& path) const {
  const auto found = files_.lower_bound({path, ""});
  return found != files_.end() && found->first == path;
}

bool WrittenFiles::names_any_below(const std::string& folder) const {
  const auto found = files_.lower_bound({folder + "/", ""});
  return found != files_.end() && found->first.starts_with(folder + "/");
}

bool WrittenFiles::is_unchanged(const fs::path& folder, const std::string& path) const {
  // A record can come with a project, so its paths are not trusted.
  if (!names(path) || !has_clear_way(folder, path) || !is_plain_file(folder / path)) {
    return false;
  }
  const Digest digest = Digest::of_file(folder / path);
  return files_.contains({path, digest.hex()}) || files_.contains({path, digest.base64()});
}

void WrittenFiles::remove_from(const fs::path& folder, const FileSet& wanted) const {
  for (const std::string& name : paths()) {
    if (wanted.contains(name) || !is_unchanged(folder, name)) {
      continue;
    }
    const fs::path file = folder / name;
    fs::remove(file);
    if (file.extension() == ".py") {
      remove_bytecode_of(file);
    }
    for (fs::path above = fs::path(name).parent_path();
         !above.empty() && above.filename() != "." && fs::is_empty(folder / above);
         above = above.parent_path()) {
      fs::remove(folder / above);
    }
  }
}

Error in_the_way(const fs::path& path) {
  return Error(fmt::format("{} is in the way, and kbuild did not write it", path.string()),
               {.hint = "move or delete it, or choose another place for the output"});
}

bool has_clear_way(const fs::path& folder, const fs::path& path) {
  fs::path reached = folder;
  return stays_inside(path) && std::ranges::all_of(path.parent_path(), [&](const fs::path& part) {
           const fs::file_status status = fs::symlink_status(reached /= part);
           return !fs::exists(status) || fs::is_directory(status);
         });
}

bool has_digest(const fs::path& path, const Digest& digest) {
  return is_plain_file(path) && Digest::of_file(path) == digest;
}

void remove_staging_folders(const fs::path& folder) {
  for (const fs::path& entry : folder_entries(folder)) {
    if (entry.filename().string().starts_with(staging_prefix)) {
      remove_tree(entry);
    }
  }
}

void save_aside(const fs::path& folder, const fs::path& path, Reporter& reporter) {
  const fs::path original = (folder / path).lexically_normal();
  const fs::path name = kept_folder / path;
  if (!has_clear_way(folder, name)) {
    throw Error(fmt::format("{} must make way, but cannot be saved as {}", original.string(),
                            (folder / name).string()),
                {.hint = "move one of them away"});
  }
  fs::path copy = folder / name;
  for (int number = 2; is_present(copy) && !are_equal_files(folder / path, copy); ++number) {
    copy = fmt::format("{}.{}", (folder / name).string(), number);
  }
  if (!is_present(copy)) {
    duplicate(folder / path, copy);
  }
  reporter.warning(fmt::format("{} is not known to be as kbuild wrote it, so it is saved as {}",
                               original.string(), copy.lexically_normal().string()));
}

void keep_foreign_files(const fs::path& current, const WrittenFiles& written,
                        const fs::path& staged, Reporter& reporter) {
  Strings added;
  for (const fs::path path : fs::exists(current) ? leaves_of(current) : Strings{}) {
    const bool is_folder = fs::is_directory(fs::symlink_status(current / path));
    if (is_bytecode(path) || written.is_unchanged(current, path) ||
        (is_folder && written.names_any_below(path)) ||
        are_equal_files(staged / path, current / path)) {
      continue;
    }
    // Beside other metadata, a signature would only make the variant invalid.
    const bool is_signature = path.filename() == signature_file;
    const fs::path metadata = path.parent_path() / metadata_file;
    if (written.names(path) || !has_clear_way(staged, path) || is_present(staged / path) ||
        (is_signature && !are_equal_files(staged / metadata, current / metadata))) {
      save_aside(current.parent_path(), current.filename() / path, reporter);
      continue;
    }
    duplicate(current / path, staged / path);
    append(added, is_signature || is_folder ? Strings{} : Strings{path});
  }
  if (!added.empty()) {
    reporter.warning(
        fmt::format("{} keeps files that kbuild did not write, and no digest covers them: {}",
                    current.string(), join(added, ", ")));
  }
}

}  // namespace kbuild
