#pragma once

#include "spec/project.hpp"

namespace kbuild {

bool is_glob(std::string_view path);

// Such a link is in every listing of its folder, so "does not exist" would puzzle.
void reject_broken_link(const fs::path& root, const fs::path& path,
                        const std::optional<Location>& where = {});

// Reads a project's files, refusing any that a link leads out of the project.
class ProjectReader {
 public:
  // A file in `generated` stands at the same path in the project, in place of the project's own.
  ProjectReader(fs::path root, const std::optional<Entry>& generated, FileFilter& filter);

  Blob read(const std::string& path, const std::optional<Location>& where);
  Strings expand(const Entry& entry) const;

  // Whether a file may ship that no line of the spec names.
  bool admits(const std::string& path) { return place_of(path) != path || filter_.admits(path); }

  // Where a file or folder really is.
  std::string place_of(const std::string& path) const;
  // That place, for each file that was read from the generated folder.
  const std::map<std::string, std::string>& moved() const { return moved_; }

 private:
  Blob read_in_place(const std::string& path, const std::optional<Location>& where);

  fs::path root_;
  std::string generated_;
  FileFilter& filter_;
  std::map<std::string, std::string> moved_;
  std::size_t files_ = 0;
  std::uint64_t bytes_ = 0;
};

// A glob takes all that it matches for the compiles and the link, since a source that is left out
// may change the kernel with no error. What ships as it is goes through the FileFilter.
enum class Staging : std::uint8_t { for_compiles, for_link, to_ship };

// Reads the files into the project. Gives them with their globs expanded, each once.
std::vector<Entry> stage_files(ProjectReader& reader, const std::vector<Entry>& entries,
                               Project& project, Staging staging = Staging::for_compiles);

}  // namespace kbuild
