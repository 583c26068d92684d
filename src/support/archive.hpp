#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "support/files.hpp"

struct archive;
#include "support/blob.hpp"

namespace kbuild {

// Gives the relative path at which an archive's member is stored, or nothing to leave it out.
using MemberFilter = std::function<std::optional<std::string>(const std::string& member)>;

// Why the last call to libarchive failed.
std::string failure_of(archive* handle);

// Counts what an archive or a commit unpacks to, and throws past the limits.
class UnpackedSize {
 public:
  explicit UnpackedSize(std::string source) : source_(std::move(source)) {}
  void add_file(std::uint64_t bytes);
  void add_bytes(std::uint64_t bytes);  // Of a file that was counted already.

 private:
  std::string source_;
  std::size_t files_ = 0;
  std::uint64_t bytes_ = 0;
};

// The plain files of a zip file, in memory. Throws past the limits on a project.
FileSet read_zip(const std::string& bytes, const std::string& name);

// The links in such a file as unpack_archive takes, each with its target from the link's folder.
std::map<std::string, std::string> links_in_archive(const fs::path& file);

// Unpacks a tar, zip, ar or RPM file. No member can land outside `folder`.
void unpack_archive(const fs::path& file, const fs::path& folder, const MemberFilter& filter);

}  // namespace kbuild
