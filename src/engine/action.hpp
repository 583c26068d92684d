#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/blob.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {

// Every action works in this folder, and its outputs are relative to it.
inline constexpr std::string_view build_folder = "/build";

// Files that an action sees, read-only, at a fixed path. Shared by many actions.
class InputFolder {
 public:
  InputFolder(std::string inside, FileSet files);

  const std::string& inside() const { return inside_; }
  const FileSet& files() const { return files_; }
  const Digest& names() const { return names_; }

 private:
  std::string inside_;
  FileSet files_;
  Digest names_;
};

using InputFolderPtr = std::shared_ptr<const InputFolder>;

// One command with all that it can see. Its result depends on nothing else.
struct Action {
  std::string label;  // For people; not part of the key.
  Strings argv;
  const Toolchain* toolchain = nullptr;
  std::vector<InputFolderPtr> inputs;
  Strings outputs;
  Strings temp_extensions;  // By-products with these endings are kept too, under "temps/".

  // Covers the inputs' names but not their contents; see ActionCache.
  Digest key(const Environment& environment) const;

  std::optional<Digest> digest_of(const std::string& path) const;
  Strings input_paths() const;
};

}  // namespace kbuild
