#include "toolchain/lock_file.hpp"

#include <algorithm>

namespace kbuild {

std::optional<Lock> read_lock(const Project& project) {
  const fs::path file = project.shown_root / lock_file;
  if (!fs::exists(file)) {
    return std::nullopt;
  }
  require_inside_project(project.root, std::string(lock_file));
  return parse_lock(read_source_text(file));
}

Strings differing_layers(const Pins& locked, const Pins& used) {
  Strings names;
  for (const auto& [name, packages] : used) {
    if (const auto found = locked.find(name); found == locked.end() || found->second != packages) {
      names.push_back(name);
    }
  }
  return names;
}

void update_lock(const Project& project, const Lock& changes) {
  // Another build of this project may be adding other layers.
  const FileLock guard = FileLock::acquire(project.root);
  const Lock old = read_lock(project).value_or(Lock{.catalog = changes.catalog});
  Lock lock{.catalog = std::max(old.catalog, changes.catalog), .pins = changes.pins};
  lock.pins.insert(old.pins.begin(), old.pins.end());
  if (lock == old) {
    return;
  }
  for (const fs::path& path : folder_entries(project.root)) {
    if (path.filename().string().starts_with(unfinished_prefix)) {
      fs::remove(path);
    }
  }
  write_file_atomically(project.root / lock_file, format_lock(lock));
}

}  // namespace kbuild
