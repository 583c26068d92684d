#include "engine/action.hpp"

#include <utility>

namespace kbuild {

InputFolder::InputFolder(std::string inside, FileSet files)
    : inside_(std::move(inside)),
      files_(std::move(files)),
      names_(KeyHasher("names 1").add_all("name", keys_of(files_)).finish()) {}

Digest Action::key(const Environment& environment) const {
  KeyHasher hasher("action 1");
  hasher.add_all("argv", argv).add("toolchain", toolchain->digest());
  for (const auto& [name, value] : environment) {
    hasher.add("variable", name).add("value", value);
  }
  for (const InputFolderPtr& folder : inputs) {
    hasher.add("folder", folder->inside()).add("names", folder->names());
  }
  return hasher.add_all("output", outputs).add_all("temp", temp_extensions).finish();
}

std::optional<Digest> Action::digest_of(const std::string& path) const {
  for (const InputFolderPtr& folder : inputs) {
    if (path.starts_with(folder->inside() + "/")) {
      const auto file = folder->files().find(path.substr(folder->inside().size() + 1));
      if (file != folder->files().end()) {
        return file->second.digest();
      }
    }
  }
  return std::nullopt;
}

Strings Action::input_paths() const {
  Strings paths;
  for (const InputFolderPtr& folder : inputs) {
    for (const auto& [path, blob] : folder->files()) {
      paths.push_back(folder->inside() + "/" + path);
    }
  }
  return paths;
}

}  // namespace kbuild
