#include "release/published_branch.hpp"

#include <fmt/format.h>

#include "audit/built_tree.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"
#include "tree/zip_layout.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

std::set<std::string> variants_in(const RemoteTree& files) {
  std::set<std::string> names;
  for (const auto& [path, file] : remote_files_in(files, "build")) {
    if (const Strings parts = split(path, "/"); parts.size() > 2) {
      names.insert(parts[1]);
    }
  }
  return names;
}

std::string published_text(HubRepository& repository, const PublishedBranch& branch,
                           const std::string& variant, std::string_view file = metadata_file) {
  const std::string path = fmt::format("build/{}/{}", variant, file);
  return branch.files.contains(path) ? repository.read(branch.head, path) : "";
}

// A run that ended between making the branch and committing to it has left main's variants there.
// But main may also be a deliberate copy of this version, so the variant has to be of another.
bool was_inherited(const std::string& metadata_text, const ReleaseTree& tree,
                   const PublishedBranch& branch, bool has_own_commits) {
  if (branch.name != fmt::format("v{}", tree.version)) {
    return !has_own_commits;
  }
  const Json metadata = Json::parse(metadata_text, nullptr, false);
  return metadata.contains("version") ? metadata.at("version") != tree.version : !has_own_commits;
}

void warn_about(const std::string& variant, const std::string& metadata, const ReleaseTree& tree,
                Reporter& reporter) {
  try {
    parse_metadata(metadata, metadata_file);
  } catch (const Error& error) {
    reporter.warning(fmt::format("the published {} stays, but current clients refuse it: {}",
                                 variant, error.what()));
  }
  Strings hidden = keys_of(tree.variants);
  std::erase_if(hidden, [&](const std::string& fresh) { return !hides(variant, fresh); });
  if (!hidden.empty()) {
    reporter.warning(fmt::format(
        "the published {} stays, and clients prefer it to the new {}; build it again, delete it "
        "on the Hub, or raise the version",
        variant, join(hidden, ", ")));
  }
}

}  // namespace

RemoteTree remote_files_in(const RemoteTree& files, const std::string& folder) {
  // '0' follows '/'.
  return {files.lower_bound(folder + '/'), files.lower_bound(folder + '0')};
}

PublishedBranch survey_branch(HubRepository& repository, const Branches& branches,
                              const std::string& name, const RemoteTree& main_files,
                              const ReleaseTree& tree) {
  PublishedBranch branch{.name = name, .exists = branches.contains(name), .files = main_files};
  branch.head = branches.at(branch.exists ? name : main_branch);
  if (!branch.exists) {
    branch.inherited = keys_of(remote_files_in(main_files, "build"));
    append(branch.inherited, keys_of(remote_files_in(main_files, "benchmarks")));
    return branch;
  }
  const bool has_own_commits = branch.head != branches.at(main_branch);
  if (has_own_commits) {
    branch.files = repository.list(branch.head);
  }
  for (const std::string& variant : variants_in(branch.files)) {
    const RemoteTree files = remote_files_in(branch.files, "build/" + variant);
    const bool as_on_main =
        name != main_branch && files == remote_files_in(main_files, "build/" + variant);
    const bool replaced = tree.variants.contains(variant);
    const std::string metadata =
        as_on_main || !replaced ? published_text(repository, branch, variant) : "";
    if (as_on_main && was_inherited(metadata, tree, branch, has_own_commits)) {
      append(branch.inherited, keys_of(files));
      continue;
    }
    branch.own_variants.insert(variant);
    if (replaced) {
      continue;
    }
    branch.kept[variant] = metadata;
    const SourceRecord origin =
        SourceRecord::read(Json::parse(metadata, nullptr, false),
                           published_text(repository, branch, variant, provenance_file));
    if (std::ranges::none_of(tree.variants, [&](const auto& fresh) {
          return origin.agrees_with(fresh.second.origin);
        })) {
      branch.outdated[variant] = origin;
    }
  }
  if (!branch.inherited.empty() && branch.own_variants.empty()) {
    append(branch.inherited, keys_of(remote_files_in(branch.files, "benchmarks")));
  }
  return branch;
}

void warn_about_kept(const PublishedBranch& branch, const ReleaseTree& tree, Reporter& reporter) {
  for (const auto& [variant, metadata] : branch.kept) {
    warn_about(variant, metadata, tree, reporter);
  }
}

PythonTrees published_python(HubRepository& repository, const PublishedBranch& branch,
                             const PythonTrees& local) {
  std::map<std::string, Blob> by_id;
  PythonTrees trees;
  for (const std::string& variant : branch.own_variants) {
    const std::string folder = "build/" + variant;
    const FileSet& alike = local.contains(variant) ? local.at(variant) : local.begin()->second;
    FileSet& tree = trees[variant];
    for (const auto& [path, file] : remote_files_in(branch.files, folder)) {
      const std::string name = path.substr(folder.size() + 1);
      if (name.ends_with(".zip") && !name.contains('/')) {
        const Json metadata =
            Json::parse(published_text(repository, branch, variant), nullptr, false);
        if (archive_of(metadata) == name) {
          tree.merge(api_files({{name, Blob(repository.read(branch.head, path))}}, metadata));
        }
      }
      if (!shapes_api(name) || !stays_inside(name)) {
        continue;
      }
      if (!by_id.contains(file.git_id)) {
        by_id.emplace(file.git_id, alike.contains(name) && file.holds(alike.at(name))
                                       ? alike.at(name)
                                       : Blob(repository.read(branch.head, path)));
      }
      tree.emplace(name, by_id.at(file.git_id));
    }
  }
  return trees;
}

}  // namespace kbuild
