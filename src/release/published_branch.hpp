#pragma once

#include "release/hub_repository.hpp"
#include "release/version_guard.hpp"

namespace kbuild {

// What an upload finds on the Hub.
struct PublishedBranch {
  std::string name;
  bool exists = false;
  std::string head;  // For a branch that is yet to be made, main's.
  RemoteTree files;
  std::set<std::string> own_variants;
  std::map<std::string, std::string> kept;       // The metadata of those that are not replaced.
  std::map<std::string, SourceRecord> outdated;  // Those that stay, and are of other sources.
  Strings deleted_variants;
  Strings inherited;  // Files that are there only because the branch was forked from main.
};

PublishedBranch survey_branch(HubRepository& repository, const Branches& branches,
                              const std::string& name, const RemoteTree& main_files,
                              const ReleaseTree& tree);

// Warns of the variants that will stay, and that hide the new ones or no longer load.
void warn_about_kept(const PublishedBranch& branch, const ReleaseTree& tree, Reporter& reporter);

// Downloads only what `local` does not hold.
PythonTrees published_python(HubRepository& repository, const PublishedBranch& branch,
                             const PythonTrees& local);

// The files below `folder`, by their whole paths.
RemoteTree remote_files_in(const RemoteTree& files, const std::string& folder);

}  // namespace kbuild
