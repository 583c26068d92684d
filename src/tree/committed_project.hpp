#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "spec/project.hpp"
#include "support/git.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// A project's folder as its commit holds it, with the submodules that the build can reach. Each
// repository is listed once, and each input is hashed once.
class CommittedProject {
 public:
  // `head` lists the project's folder in the work tree at `top`.
  CommittedProject(const Host& host, const Project& project, const fs::path& top, GitHead head);

  // Compares the bytes that the project was read with, so neither the index nor its flags can hide
  // a change. Without `names_all`, it spares running git once some file is known to differ.
  GitComparison compare_inputs(bool names_all);

  std::optional<std::string> read(std::string_view path) const;

 private:
  struct Repository {
    fs::path top;
    GitHead head;
    GitEntries converted;  // The inputs whose bytes are not the commit's.
  };

  struct Committed {
    GitEntry entry;
    Repository* repository = nullptr;
  };

  void add_repository(const fs::path& top, GitHead head);
  bool follow_idle_links();
  bool open_wanted_submodules();
  void open_submodule(const std::string& path, const GitEntry& entry);
  fs::path resolve(const fs::path& path);
  std::vector<fs::path> names_of(const std::string& path) const;
  bool is_wanted(const std::string& path, bool as_folder) const;
  void note_if(bool differs, const fs::path& path);
  void compare_link(const fs::path& link, const fs::path& target);
  void compare_file(const std::string& path, const Blob& content);

  const Host& host_;
  const Project& project_;
  fs::path top_;
  std::deque<Repository> repositories_;
  std::map<std::string, Committed> committed_;  // By absolute path, like the next five.
  std::map<std::string, GitEntry> closed_submodules_;
  std::map<std::string, fs::path> resolved_;  // Each path that leads to an input, and its target.
  std::set<std::string> passed_;              // Those targets.
  std::map<std::string, fs::path> links_;
  std::multimap<std::string, fs::path> aliases_;  // A folder, and the links that lead to it.
  Strings patterns_;                              // For the files that are inputs if they exist.
  GitComparison comparison_;
};

}  // namespace kbuild
