#include "toolchain/lock_file.hpp"

namespace kbuild {

Pins read_lock(const Project& project) {
  const fs::path file = project.shown_root / lock_file;
  if (!fs::exists(file)) {
    return {};
  }
  require_inside_project(project.root, std::string(lock_file));
  return parse_pins(read_source_text(file));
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

void update_lock(const Project& project, const Pins& pins) {
  // Another build of this project may be adding other layers.
  const FileLock guard = FileLock::acquire(project.root);
  Pins locked = read_lock(project);
  if (differing_layers(locked, pins).empty()) {
    return;
  }
  for (const auto& [name, packages] : pins) {
    locked[name] = packages;
  }
  for (const fs::path& path : folder_entries(project.root)) {
    if (path.filename().string().starts_with(unfinished_prefix)) {
      fs::remove(path);
    }
  }
  write_file_atomically(project.root / lock_file, format_pins(locked));
}

}  // namespace kbuild
