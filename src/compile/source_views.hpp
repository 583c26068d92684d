#pragma once

#include "compile/header_index.hpp"
#include "exec/action.hpp"
#include "generate/compile_groups.hpp"

namespace kbuild {

// Gives each compile only the project's files that it can ask for. So it stages only those, and a
// new file changes the key of no other compile.
//
// Why the object stays the same: a file matters only if a program looks for it, by a path.
// - A path in a directive of a file in the view, under whatever condition, brings each file that it
//   can mean from that file's folder or from an include folder.
// - A name in any other directive, or in a flag, brings each file of that name.
// - A path that the toolchain's headers may ask for brings each such file below an include folder.
// - Where a name is not spelled out (a computed include or __has_include, .incbin, a flag that
//   names a folder or a file of options), the view is the whole project.
// - So it is if the directives in the view hold the pieces from which `##` can make a
//   __has_include, as JOIN(__has, _include) does.
// Any other name that is pasted together makes the compile fail for lack of the file, and then
// with_missing_files() has it run again.
class SourceViews {
 public:
  SourceViews(std::string inside, const IncludeGraph& graph, const Toolchain& toolchain,
              HeaderIndex& headers);

  const InputFolderPtr& whole() const { return whole_; }
  InputFolderPtr view_for(const CompileGroup& group, const std::string& source);

 private:
  // What the sources of one group have in common.
  struct Search {
    Strings folders;           // Each ends in '/', or is empty for the root.
    Strings existing_folders;  // A path that starts with ".." passes through them.
    std::vector<std::size_t> roots;
    std::set<std::string> probe_pieces;  // Of the flags.
    std::unordered_map<std::size_t, std::vector<std::size_t>> reached_from;
  };

  Search search_for(const CompileGroup& group) const;
  std::vector<std::size_t> reached_from(std::size_t file, const Strings& folders) const;

  const IncludeGraph& graph_;
  const Toolchain& toolchain_;
  HeaderIndex& headers_;
  InputFolderPtr whole_;
  std::map<const CompileGroup*, std::optional<Search>> searches_;  // Nothing: the whole project.
};

// The compile with the whole project, if it has failed for lack of a file and saw only a part.
std::optional<Action> with_missing_files(Action compile, const Error& failure);

}  // namespace kbuild
