#include "exec/action.hpp"

#include <utility>

namespace kbuild {

InputFolder::InputFolder(std::string inside, FileSet files)
    : inside_(std::move(inside)),
      files_(std::move(files)),
      names_(KeyHasher("names 1").add_all("name", keys_of(files_)).finish()) {}

KeyParts Action::key_parts() const {
  KeyHasher command("command 1");
  command.add_all("argv", argv).add_all("output", outputs).add_all("temp", temp_extensions);
  for (const auto& [name, value] : variables) {
    command.add("variable", name).add("value", value);
  }
  hash_files(command, given);
  KeyHasher tools("tools 1");
  tools.add("toolchain", toolchain->digest());
  for (const auto& [name, value] : Toolchain::environment()) {
    tools.add("variable", name).add("value", value);
  }
  KeyHasher visible("visible 1");
  for (const InputFolderPtr& folder : inputs) {
    visible.add("folder", folder->inside()).add("names", folder->names());
  }
  return {{"the command", command.finish().hex()},
          {"the toolchain", tools.finish().hex()},
          {"the list of files", visible.finish().hex()},
          {"the choice of speed-ups", speedups}};
}

Digest Action::key() const {
  KeyHasher hasher("action 2");
  for (const auto& [name, value] : key_parts()) {
    hasher.add(name, value);
  }
  return hasher.finish();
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
