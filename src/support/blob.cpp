#include "support/blob.hpp"

#include <utility>

namespace kbuild {

Blob::Blob(std::string bytes)
    : digest_(Digest::of(bytes)), bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

std::string Blob::read() const { return bytes_ ? *bytes_ : read_file(file_); }

void Blob::write_to(const fs::path& path) const {
  if (bytes_) {
    write_file(path, *bytes_);
  } else {
    fs::create_directories(path.parent_path());
    fs::copy_file(file_, path, fs::copy_options::overwrite_existing);
  }
  if (executable_) {
    // Some file systems have no modes, and refuse to set one.
    std::error_code unsupported;
    fs::permissions(path, fs::perms(0755), unsupported);
  }
}

Blob Blob::as_executable(bool executable) const {
  Blob copy = *this;
  copy.executable_ = executable;
  return copy;
}

FileSelection select_all(FileSet files) {
  FileSelection selection{.whole = std::make_shared<const FileSet>(std::move(files))};
  for (const auto& file : *selection.whole) {
    selection.files.push_back(&file);
  }
  return selection;
}

void add_under(FileSet& files, std::string_view folder, const FileSet& more) {
  for (const auto& [path, blob] : more) {
    files.insert_or_assign((fs::path(folder) / path).string(), blob);
  }
}

FileSet files_under(const FileSet& files, std::string_view folder) {
  const std::string prefix = std::string(folder) + "/";
  FileSet found;
  for (const auto& [path, blob] : files) {
    if (path.starts_with(prefix)) {
      found.emplace(path.substr(prefix.size()), blob);
    }
  }
  return found;
}

void write_files(const FileSet& files, const fs::path& folder) {
  fs::create_directories(folder);
  for (const auto& [path, blob] : files) {
    blob.write_to(folder / path);
  }
}

void hash_files(KeyHasher& hasher, const FileSet& files) {
  hasher.add("files", std::to_string(files.size()));
  for (const auto& [path, blob] : files) {
    hasher.add("path", path).add("content", blob.digest());
  }
}

}  // namespace kbuild
