#include "engine/output_folder.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "engine/metadata.hpp"
#include "engine/publish.hpp"
#include "generate/card.hpp"

namespace kbuild {
namespace {

Strings extra_names() { return {std::string(card_file), "benchmarks", "temps"}; }

// Sorted, without hidden ones.
Strings entries_of(const fs::path& folder, bool variants) {
  Strings names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && fs::exists(entry.path() / metadata_file, absent) == variants) {
      names.push_back(name);
    }
  }
  std::ranges::sort(names);
  return names;
}

// A faulty card must not cost the user a finished build.
FileSet card_of(const Project& project, Reporter& reporter) {
  if (!fs::exists(project.root / card_file)) {
    return {};
  }
  try {
    return {{std::string(card_file), Blob(render_card(project))}};
  } catch (const Error& error) {
    reporter.warning(fmt::format("{}; {}", error.what(), error.parts().hint));
    return {};
  }
}

}  // namespace

OutputFolder::OutputFolder(const Project& project, fs::path path, bool is_default)
    : project_(project), path_(std::move(path)), is_default_(is_default) {
  if (is_default_) {
    require_inside_project(project.root, "build");
  }
  fs::path existing = fs::absolute(path_);
  while (!fs::exists(fs::symlink_status(existing))) {
    existing = existing.parent_path();
  }
  if (!fs::is_directory(existing) || access(existing.c_str(), W_OK) != 0) {
    throw Error(
        fmt::format("cannot write the result: {} is not a writable folder", existing.string()),
        {.hint = "remove it if it is a link left by Nix, or choose another place with --out"});
  }
}

// The extras have common names, so they are replaced only in a folder that is plainly a result.
bool OutputFolder::is_ours() const {
  const Strings others = entries_of(path_, false);
  return is_default_ || others.empty() ||
         (!entries_of(path_, true).empty() && std::ranges::all_of(others, [](const auto& name) {
           return contains(extra_names(), name);
         }));
}

void OutputFolder::write(std::map<std::string, FileSet> variants, const FileSet& temps,
                         Reporter& reporter) const {
  Strings kept = entries_of(path_, true);
  std::erase_if(kept, [&](const std::string& name) { return variants.contains(name); });

  FileSet files = card_of(project_, reporter);
  std::map<std::string, FileSet> folders = std::move(variants);
  folders.insert({{"benchmarks", read_benchmarks(project_)}, {"temps", temps}});
  std::erase_if(folders, [](const auto& folder) { return folder.second.empty(); });

  Strings stale;
  const bool ours = is_ours();
  for (const std::string& name : extra_names()) {
    const bool wanted = files.contains(name) || folders.contains(name);
    if (ours && !wanted) {
      stale.push_back(name);
    } else if (!ours && wanted && fs::exists(path_ / name)) {
      files.erase(name);
      folders.erase(name);
      reporter.warning(
          fmt::format("{} is left as it is, since its folder holds more than a build's result",
                      (path_ / name).string()));
    }
  }
  publish(path_, folders, files);
  for (const std::string& name : stale) {
    remove_tree(path_ / name);
  }
  if (!kept.empty()) {
    reporter.notice(fmt::format("kept from earlier builds, and not updated: {}", join(kept, ", ")));
  }
}

}  // namespace kbuild
