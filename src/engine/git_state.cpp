#include "engine/git_state.hpp"

#include <algorithm>

#include "support/git.hpp"
#include "toolchain/lock_file.hpp"

namespace kbuild {
namespace {

// Also names the committed files that would be inputs had they not been deleted.
Strings input_paths(const Project& project, const GitHead& head) {
  Strings paths = keys_of(project.sources);
  paths.push_back(project.spec_file);
  const std::string package = package_folder(project.spec) + "/";
  for (const auto& [path, blob] : project.package) {
    paths.push_back(package + path);
  }
  if (fs::exists(project.root / settings_file) || head.read(project.root / settings_file)) {
    paths.emplace_back(settings_file);
  }
  const bool has_globs = !project.globs.empty();
  const std::string folder = has_globs ? "" : package;
  for (const std::string& name : head.list(project.root / folder)) {
    const std::string path = folder + name;
    if ((path.starts_with(package) && is_shipped(project.spec, path)) ||
        std::ranges::any_of(project.globs, [&](const auto& g) { return glob_matches(g, path); })) {
      paths.push_back(path);
    }
  }
  return paths;
}

}  // namespace

std::optional<GitState> read_git_state(const Project& project, const Pins& pins,
                                       Reporter& reporter) {
  std::optional<GitHead> head;
  try {
    head = GitHead::find(project.root);
  } catch (const Error& error) {
    // libgit2 cannot read every repository that git can, such as one with SHA-256 ids.
    reporter.warning(std::string(error.what()) +
                     "; no commit is recorded, unless --kernel-sha gives it");
  }
  if (!head) {
    return std::nullopt;
  }
  GitState state{.commit = head->commit()};
  state.dirty = std::ranges::any_of(input_paths(project, *head), [&](const std::string& path) {
    return !head->holds_unchanged(project.root / path);
  });

  Pins committed;
  if (const auto text = head->read(project.root / lock_file)) {
    try {
      committed = parse_lock({.path = std::string(lock_file), .text = *text}).pins;
    } catch (const Error&) {
      state.dirty = true;
    }
  }
  // A pin that moved changes the build. A new one only means that the commit does not record it.
  const Strings differing = differing_layers(committed, pins);
  if (std::ranges::any_of(differing, [&](const auto& name) { return committed.contains(name); })) {
    state.dirty = true;
  } else if (!differing.empty()) {
    reporter.warning(
        "the pins in kbuild.lock are not committed yet; commit it, so that this "
        "revision always builds with the same toolchains");
  }
  return state;
}

}  // namespace kbuild
