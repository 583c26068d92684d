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
  ProjectReader(fs::path root, const std::optional<Entry>& generated);

  Blob read(const std::string& path, const std::optional<Location>& where);
  Strings expand(const Entry& entry) const;

  // Where a file or folder really is.
  std::string place_of(const std::string& path) const;
  // That place, for each file that was read from the generated folder.
  const std::map<std::string, std::string>& moved() const { return moved_; }

 private:
  Blob read_in_place(const std::string& path, const std::optional<Location>& where);

  fs::path root_;
  std::string generated_;
  std::map<std::string, std::string> moved_;
  std::size_t files_ = 0;
  std::uint64_t bytes_ = 0;
};

enum class Staging : std::uint8_t { for_compiles, apart };

// Reads the files into the project. Gives them with their globs expanded, each once.
std::vector<Entry> stage_files(ProjectReader& reader, const std::vector<Entry>& entries,
                               Project& project, Staging staging = Staging::for_compiles);

}  // namespace kbuild
