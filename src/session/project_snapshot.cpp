#include "session/project_snapshot.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "spec/project.hpp"
#include "toolchain/lock_file.hpp"
#include "tree/provenance.hpp"

namespace kbuild {
namespace {

// Vim tries a folder with a file named 4913.
bool is_editor_file(const std::string& name) {
  return match(name, R"(.*~|#.*#|\.#.*|4913|.*\.(sw[a-px]|bak|orig|tmp|crswap|kate-swp))"
                     R"(|.*___jb_(tmp|old|bak)___|.*\.tmp\.[0-9.a-f]+|sed[A-Za-z0-9]{6})")
      .has_value();
}

FileRole role_by_name(const fs::path& path) {
  const std::string name = path.filename();
  if (match(name, R"(build\.(toml|yaml|yml)|kbuild\.toml)") && !path.has_parent_path()) {
    return FileRole::input;
  }
  if (match(name, R"(.*\.(py|sh|bash|toml|ini|cfg|c|cc|cpp|cu|hip|h|hpp|cuh)|Makefile)")) {
    return FileRole::script;
  }
  const bool is_test = *path.begin() == "tests" || *path.begin() == "test";
  return is_test && !name.ends_with(".log") ? FileRole::test_data : FileRole::other;
}

// Empty if there is no such file. It follows links.
std::string stamp_of(const fs::path& file) {
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return {};
  }
  return fmt::format("{} {} {} {}.{}", facts.st_ino, facts.st_mode, facts.st_size,
                     facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
}

Strings inputs_of(const Project& project) {
  Strings paths;
  for (const FileSet* files :
       {&project.definition, &project.sources, &project.licenses, &project.other_files}) {
    for (const auto& [path, blob] : *files) {
      paths.push_back(project.moved.contains(path) ? project.moved.at(path) : path);
    }
  }
  for (const auto& [path, blob] : project.package) {
    paths.push_back(package_folder(project.spec) + "/" + path);
  }
  return paths;
}

class Scan {
 public:
  Scan(const WatchedProject& project, const ProjectSnapshot& earlier, FolderEvents& events)
      : project_(project), earlier_(earlier), events_(events) {}

  ProjectSnapshot run() {
    // The project's folder may itself be replaced.
    if (std::error_code absent; !fs::is_directory(project_.root, absent)) {
      events_.add(project_.root.parent_path());
    }
    visit_folder("", project_.root);
    for (const auto& [path, file] : earlier_.files) {
      if (file.role == FileRole::input) {
        add_input(path);
      }
    }
    now_.failure = earlier_.failure;
    if (may_have_other_inputs()) {
      load_inputs();
    }
    for (auto& [path, file] : now_.files) {
      file.content = file.role >= FileRole::script ? content_of(path, file) : std::nullopt;
    }
    now_.lock = read_file_or_empty(project_.root / lock_file);
    return std::move(now_);
  }

 private:
  bool is_ignored(const fs::path& path) const {
    return is_editor_file(path.filename()) ||
           std::ranges::any_of(project_.ignored, [&](const std::string& glob) {
             return glob_matches(glob, path.string()) ||
                    glob_matches(glob + "/**", path.string()) ||
                    glob_matches(glob, path.filename().string());
           });
  }

  bool is_worth_a_visit(const fs::path& path, const fs::path& real) const {
    std::error_code absent;
    const bool is_generated =
        path == "build" || path == "result" || real == project_.out ||
        path.filename() == "__pycache__" || path.filename() == "node_modules" ||
        fs::exists(real / "pyvenv.cfg", absent) || fs::exists(real / "conda-meta", absent) ||
        fs::exists(real / provenance_file, absent);
    // No build follows a link out of the project, and it may lead to a whole disk.
    const bool is_near =
        is_within(real, project_.root) || role_by_name(path) == FileRole::test_data;
    return is_near && !is_generated;
  }

  // The watch comes before the listing, so that no new file falls between the two.
  void visit_folder(const fs::path& folder, const fs::path& real) {
    if (!visited_.insert(real / "").second) {
      return;
    }
    watch(real);
    std::error_code gone;
    for (fs::directory_iterator entry(real, gone); !gone && entry != fs::directory_iterator();
         entry.increment(gone)) {
      const fs::path path = folder / entry->path().filename();
      if (path.filename().string().starts_with('.') || is_ignored(path)) {
        continue;
      }
      std::error_code broken;
      const fs::path target =
          entry->is_symlink(broken) ? fs::weakly_canonical(entry->path(), broken) : entry->path();
      if (!entry->is_directory(broken)) {
        add_file(path, role_by_name(path), target);
      } else if (is_worth_a_visit(path, target)) {
        visit_folder(path, target);
      }
    }
  }

  void watch(const fs::path& folder) {
    if (watched_.insert(folder).second) {
      events_.add(folder);
    }
  }

  void add_file(const fs::path& path, FileRole role, const fs::path& real) {
    if (role != FileRole::other) {
      watch(real.parent_path());
    }
    if (std::string stamp = stamp_of(real); !stamp.empty()) {
      now_.files.insert_or_assign(path, WatchedFile{.role = role, .stamp = std::move(stamp)});
    }
  }

  // A spec can name a file that the walk leaves out, as in a hidden folder.
  void add_input(const fs::path& path) {
    if (is_ignored(path)) {
      return;
    }
    if (const auto found = now_.files.find(path); found != now_.files.end()) {
      if (std::exchange(found->second.role, FileRole::input) != FileRole::other) {
        return;
      }
    }
    for (fs::path folder = path.parent_path(); !folder.empty(); folder = folder.parent_path()) {
      watch(project_.root / folder);
    }
    std::error_code broken;
    // A glob may gain a file beside it.
    visit_folder(path.parent_path(),
                 fs::weakly_canonical(project_.root / path.parent_path(), broken));
    add_file(path, FileRole::input, fs::weakly_canonical(project_.root / path, broken));
  }

  // Loading reads every source, so it is spared while only a log grows.
  bool may_have_other_inputs() const {
    const auto agree = [](const auto& first, const auto& second) {
      return first.first == second.first &&
             (first.second.role < FileRole::script || first.second.stamp == second.second.stamp);
    };
    return earlier_.files.empty() || !earlier_.failure.empty() ||
           !std::ranges::equal(earlier_.files, now_.files, agree);
  }

  // While it cannot be loaded, the inputs stay those of the last time.
  void load_inputs() {
    try {
      const Strings inputs = inputs_of(load_project(project_.root, Untracked::take));
      for (auto& [path, file] : now_.files) {
        file.role = role_by_name(path);
      }
      for (const std::string& path : inputs) {
        add_input(path);
      }
      now_.failure.clear();
    } catch (const std::runtime_error& error) {
      now_.failure = error.what();
    }
  }

  std::optional<Digest> content_of(const std::string& path, const WatchedFile& file) const {
    const auto old = earlier_.files.find(path);
    if (old != earlier_.files.end() && old->second.stamp == file.stamp && old->second.content) {
      return old->second.content;
    }
    try {
      return Digest::of_file(project_.root / path);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  const WatchedProject& project_;
  const ProjectSnapshot& earlier_;
  FolderEvents& events_;
  std::set<fs::path> visited_;
  std::set<fs::path> watched_;
  ProjectSnapshot now_;
};

}  // namespace

ProjectSnapshot take_snapshot(const WatchedProject& project, const ProjectSnapshot& earlier,
                              FolderEvents& events) {
  return Scan(project, earlier, events).run();
}

}  // namespace kbuild
