#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/digest.hpp"
#include "support/files.hpp"

namespace kbuild {

// Immutable bytes with their hash, held in memory or in a file that nobody changes. Cheap to copy.
class Blob {
 public:
  explicit Blob(std::string bytes);
  Blob(const Digest& digest, fs::path file) : digest_(digest), file_(std::move(file)) {}

  const Digest& digest() const { return digest_; }
  std::uint64_t size() const { return bytes_ ? bytes_->size() : fs::file_size(file_); }
  std::string read() const;
  void write_to(const fs::path& path) const;

  // Empty for a blob in memory.
  const fs::path& file() const { return file_; }

  // The one bit of a file's mode that is kept. No hash covers it, since the Hub drops it.
  bool is_executable() const { return executable_; }
  Blob as_executable(bool executable = true) const;

 private:
  Digest digest_;
  std::shared_ptr<const std::string> bytes_;
  fs::path file_;
  bool executable_ = false;
};

// Files by relative path. Generators return one, and only then is anything written.
using FileSet = std::map<std::string, Blob>;

// Some files of a set, without a copy of each.
struct FileSelection {
  std::shared_ptr<const FileSet> whole;
  std::vector<const FileSet::value_type*> files;  // In the set's order.
  std::vector<std::string> folders;  // Those that exist even if none of the files is in them.
};

FileSelection select_all(FileSet files);

void add_under(FileSet& files, std::string_view folder, const FileSet& more);
FileSet files_under(const FileSet& files, std::string_view folder);
void write_files(const FileSet& files, const fs::path& folder);
void hash_files(KeyHasher& hasher, const FileSet& files);

}  // namespace kbuild
