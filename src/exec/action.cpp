#include "exec/action.hpp"

#include <algorithm>
#include <utility>

namespace kbuild {

namespace {

Digest hash_names(const FileSelection& selection) {
  KeyHasher key("names 1");
  key.add("name", std::to_string(selection.files.size()));
  for (const auto* file : selection.files) {
    key.add("name", file->first);
  }
  for (const std::string& folder : selection.folders) {
    key.add("folder", folder);
  }
  return key.finish();
}

}  // namespace

InputFolder::InputFolder(std::string inside, FileSet files)
    : InputFolder(std::move(inside), select_all(std::move(files))) {}

InputFolder::InputFolder(std::string inside, FileSelection selection)
    : inside_(std::move(inside)),
      selection_(std::move(selection)),
      names_(hash_names(selection_)) {}

const Blob* InputFolder::find(std::string_view path) const {
  const auto found = std::ranges::lower_bound(
      selection_.files, path, {}, [](const auto* file) { return std::string_view(file->first); });
  return found != selection_.files.end() && (*found)->first == path ? &(*found)->second : nullptr;
}

FileSet InputFolder::files() const {
  FileSet files;
  for (const auto* file : selection_.files) {
    files.insert(files.end(), *file);
  }
  return files;
}

KeyParts Action::key_parts() const {
  KeyHasher command("command 1");
  command.add_all("argv", argv).add_all("output", outputs).add_all("temp", temp_extensions);
  for (const auto& [name, value] : variables) {
    command.add("variable", name).add("value", value);
  }
  hash_files(command, tmp_files);
  // A result under "tools 1" may come from an edited layer.
  KeyHasher tools("tools 2");
  tools.add("toolchain", toolchain_use.value_or(toolchain->digest()));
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
      if (const Blob* file =
              folder->find(std::string_view(path).substr(folder->inside().size() + 1))) {
        return file->digest();
      }
    }
  }
  return std::nullopt;
}

Strings Action::input_paths() const {
  Strings paths;
  for (const InputFolderPtr& folder : inputs) {
    for (const auto* file : folder->selection().files) {
      paths.push_back(folder->inside() + "/" + file->first);
    }
  }
  return paths;
}

}  // namespace kbuild
