#include "tree/committed_project.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "spec/inputs.hpp"
#include "support/lfs_pointer.hpp"

namespace kbuild {
namespace {

// Whether a listing for `pattern` finds `path`, or with `as_folder`, could find something below it.
// Like that listing, a wildcard passes over hidden names and build results.
bool finds(const std::string& pattern, const std::string& path, bool as_folder) {
  const Strings wanted = split(pattern, "/");
  const Strings parts = split(path, "/");
  std::set<std::size_t> matched{0};  // How many of the pattern's parts may have been used up.
  for (std::size_t depth = 0; depth < parts.size(); ++depth) {
    const std::string& part = parts[depth];
    const bool is_skipped = part.starts_with('.') || part == "__pycache__" ||
                            (depth == 0 && (part == "build" || part == "result"));
    std::set<std::size_t> next;
    for (std::size_t used : matched) {
      for (; used < wanted.size() && wanted[used] == "**"; ++used) {
        if (!is_skipped) {
          next.insert({used, used + 1});
        }
      }
      if (used < wanted.size() &&
          (wanted[used] == part || (!is_skipped && glob_matches(wanted[used], part)))) {
        next.insert(used + 1);
      }
    }
    matched = std::move(next);
  }
  return as_folder ? !matched.empty() && *matched.begin() < wanted.size()
                   : matched.contains(wanted.size());
}

Strings patterns_of(const Project& project) {
  Strings patterns = project.globs;
  patterns.emplace_back(settings_file);
  if (!project.spec.extension.project.license_files) {
    append(patterns, {"LICENSE", "LICENSE.md", "LICENSE.txt", "COPYING", "NOTICE"});
  }
  if (!has_kernel_package(project.spec)) {
    return patterns;
  }
  for (const std::string& extension : project.spec.python_extensions) {
    // Beside the package, all but Python files are staged as sources.
    const bool is_python = extension == "py" || extension == "pyi";
    patterns.push_back(fmt::format(
        "{}/**/*.{}", is_python ? package_folder(project.spec) : extension_folder(project.spec),
        extension));
  }
  return patterns;
}

}  // namespace

CommittedProject::CommittedProject(const Host& host, const Project& project, const fs::path& top,
                                   GitHead head)
    : host_(host), project_(project), top_(top), patterns_(patterns_of(project)) {
  for (const std::string& path : keys_of(inputs_of(project))) {
    resolve(project.root / path);
  }
  add_repository(top, std::move(head));
  while (follow_idle_links() || open_wanted_submodules()) {
  }
}

// Like fs::canonical, but notes each link on the way.
fs::path CommittedProject::resolve(const fs::path& path) {
  if (!path.has_relative_path() || path == project_.root) {
    return path;
  }
  if (const auto known = resolved_.find(path); known != resolved_.end()) {
    return known->second;
  }
  const fs::path folder = resolve(path.parent_path());
  const fs::path name = path.filename();
  fs::path real = folder / name;
  if (name.empty() || name == "." || name == "..") {
    real = name == ".." ? folder.parent_path() : folder;
  } else if (fs::is_symlink(real) && fs::exists(real)) {
    const fs::path link = real;
    real = resolve(folder / (links_[link] = fs::read_symlink(link)));
    aliases_.emplace(real, path);
  }
  passed_.insert(real);
  return resolved_[path] = real;
}

void CommittedProject::add_repository(const fs::path& top, GitHead head) {
  Repository& repository = repositories_.emplace_back(top, std::move(head));
  for (const auto& [name, entry] : repository.head.entries()) {
    const std::string path = top / name;
    if (entry.mode != GitMode::submodule) {
      committed_[path] = {.entry = entry, .repository = &repository};
    } else {
      closed_submodules_[path] = entry;
    }
  }
}

// A link through which no input is left may lead to some in the commit. Gives whether it found one.
bool CommittedProject::follow_idle_links() {
  const std::size_t known = links_.size();
  for (const auto& [path, committed] : committed_) {
    if (committed.entry.mode != GitMode::link || links_.contains(path) || !fs::is_symlink(path) ||
        !(is_wanted(path, false) || is_wanted(path, true))) {
      continue;
    }
    std::error_code loops;
    const fs::path target = fs::weakly_canonical(
        fs::path(path).parent_path() / committed.repository->head.read(committed.entry), loops);
    if (loops || (!is_wanted(path, false) && fs::is_regular_file(target, loops))) {
      continue;
    }
    links_[path] = fs::read_symlink(path);
    for (const fs::path& name : names_of(path)) {
      aliases_.emplace(target, name);
    }
  }
  return links_.size() > known;
}

bool CommittedProject::open_wanted_submodules() {
  bool opened = false;
  for (const auto& [path, entry] : std::exchange(closed_submodules_, {})) {
    const auto linked = aliases_.lower_bound(path + "/");
    if (passed_.contains(path) || is_wanted(path, true) ||
        (linked != aliases_.end() && linked->first.starts_with(path + "/"))) {
      open_submodule(path, entry);
      opened = true;
    } else {
      closed_submodules_[path] = entry;
    }
  }
  return opened;
}

void CommittedProject::open_submodule(const std::string& path, const GitEntry& entry) {
  if (!fs::exists(fs::path(path) / ".git")) {
    throw Error(fmt::format(
        "the build would look into the submodule {}, which is not checked out; run `git submodule "
        "update --init --recursive`",
        fs::path(path).lexically_relative(project_.root).string()));
  }
  auto head = GitHead::open(GitProgram(path, host_.environment, host_.stop), "");
  if (head && head->commit() == entry.id) {
    add_repository(path, std::move(*head));
  } else {
    note_if(true, path);
  }
}

// Its own, and those through links.
std::vector<fs::path> CommittedProject::names_of(const std::string& path) const {
  std::vector<fs::path> names{path};
  for (fs::path above = path; above.has_relative_path(); above = above.parent_path()) {
    const auto [first, last] = aliases_.equal_range(above);
    for (auto alias = first; alias != last; ++alias) {
      names.emplace_back(alias->second.string() + path.substr(above.string().size()));
    }
  }
  return names;
}

// Whether a file at `path` would be an input, under any of its names.
bool CommittedProject::is_wanted(const std::string& path, bool as_folder) const {
  const fs::path generated = fs::path(package_folder(project_.spec)) / "_ops.py";
  return std::ranges::any_of(names_of(path), [&](const fs::path& name) {
    const fs::path relative = name.lexically_relative(project_.root);
    return relative != generated && std::ranges::any_of(patterns_, [&](const auto& pattern) {
             return finds(pattern, relative, as_folder);
           });
  });
}

void CommittedProject::note_if(bool differs, const fs::path& path) {
  if (differs) {
    comparison_.differing.insert(path.lexically_relative(project_.root));
  }
}

void CommittedProject::compare_link(const fs::path& link, const fs::path& target) {
  if (is_within(link, project_.root)) {
    const auto found = committed_.find(link);
    note_if(found == committed_.end() || found->second.entry.mode != GitMode::link ||
                !GitHead::holds(found->second.entry, target.string()),
            link);
  } else if (is_within(link, top_)) {
    comparison_.doubt =
        fmt::format("an input is reached through {}, a link outside the project", link.string());
  }
}

void CommittedProject::compare_file(const std::string& path, const Blob& content) {
  const auto found = committed_.find(path);
  if (found == committed_.end() || found->second.entry.mode == GitMode::link) {
    note_if(true, path);
    return;
  }
  const auto& [entry, repository] = found->second;
  note_if(
      repository->head.tracks_modes() && is_executable(path) != (entry.mode == GitMode::executable),
      path);
  const std::string bytes = content.read();
  if (!GitHead::holds(entry, bytes) && !GitHead::holds(entry, lfs_pointer_for(bytes))) {
    // git is about to read the file again, and must see what the build has.
    note_if(Digest::of_file(path) != content.digest(), path);
    repository->converted[fs::path(path).lexically_relative(repository->top)] = entry;
  }
}

GitComparison CommittedProject::compare_inputs(bool names_all) {
  // The author may have forgotten to add it, and a release would then lack it.
  for (const auto& [path, tracking] : project_.unversioned) {
    note_if(tracking == Tracking::untracked, project_.root / path);
  }
  for (const auto& [link, target] : links_) {
    compare_link(link, target);
  }
  for (const auto& [path, content] : inputs_of(project_)) {
    compare_file(resolve(project_.root / path), content);
  }
  // Whether it was deleted or a sparse checkout left it out, the commit builds something else.
  for (const auto& [path, committed] : committed_) {
    const bool is_link = committed.entry.mode == GitMode::link;
    if (!passed_.contains(path) && !links_.contains(path) &&
        (is_wanted(path, false) || (is_link && is_wanted(path, true)))) {
      const fs::file_status status = fs::symlink_status(path);
      // A file that has left the index is left out of the build.
      note_if(project_.unversioned.contains(fs::path(path).lexically_relative(project_.root)) ||
                  (is_link ? !fs::is_symlink(status) : !fs::is_regular_file(status)),
              path);
    }
  }
  for (const Repository& repository : repositories_) {
    if (!repository.converted.empty() && (names_all || comparison_.differing.empty())) {
      const GitComparison converted = repository.head.compare_converted(repository.converted);
      for (const std::string& path : converted.differing) {
        note_if(true, repository.top / path);
      }
      comparison_.doubt = converted.doubt ? converted.doubt : comparison_.doubt;
    }
  }
  return comparison_;
}

std::optional<std::string> CommittedProject::read(std::string_view path) const {
  const auto found = committed_.find(fs::weakly_canonical(project_.root / path));
  if (found == committed_.end()) {
    return std::nullopt;
  }
  return found->second.repository->head.read(found->second.entry);
}

}  // namespace kbuild
