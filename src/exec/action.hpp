#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/blob.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {

// Every action works in this folder, and its outputs are relative to it.
inline constexpr std::string_view build_folder = "/build";

// Files that an action sees, read-only, at a fixed path. Many folders can be parts of one set.
class InputFolder {
 public:
  InputFolder(std::string inside, FileSet files);
  InputFolder(std::string inside, FileSelection selection);

  const std::string& inside() const { return inside_; }
  const FileSelection& selection() const { return selection_; }
  const Digest& names() const { return names_; }
  const Blob* find(std::string_view path) const;
  FileSet files() const;

 private:
  std::string inside_;
  FileSelection selection_;
  Digest names_;
};

using InputFolderPtr = std::shared_ptr<const InputFolder>;

// What an action's key is made of, each part under the name that --explain gives it.
using KeyParts = std::map<std::string, std::string>;

enum class Caching : std::uint8_t { everywhere, local, never };

// One command with all that it can see. Its result depends on nothing else.
struct Action {
  std::string label;           // For people; not part of the key.
  std::string step = "other";  // Its kind, for counts; not part of the key.
  Strings argv;
  const Toolchain* toolchain = nullptr;
  std::vector<InputFolderPtr> inputs;
  FileSet tmp_files;  // Put in /tmp. Unlike those of inputs, their contents are part of the key.
  Environment variables;
  Strings outputs;          // Relative to build_folder, or in /tmp.
  Strings temp_extensions;  // By-products with these endings are kept too, under "temps/".
  std::string speedups;     // Keeps apart results that should be equal but are made differently.
  // If set, it stands in the key for the toolchain, and must cover all that the action takes from
  // it.
  std::optional<Digest> toolchain_use;

  // None of these changes the result.
  Caching caching = Caching::everywhere;
  std::size_t threads = 1;
  Strings thread_flags;
  std::string family;            // One step takes about the same memory throughout a family.
  std::uint64_t known_peak = 0;  // For each thread. Zero if it has not run before.

  // They cover the inputs' names but not their contents; see ActionCache.
  KeyParts key_parts() const;
  Digest key() const;

  std::optional<Digest> digest_of(const std::string& path) const;
  Strings input_paths() const;
};

inline std::string in_tmp(std::string_view name) { return "/tmp/" + std::string(name); }

}  // namespace kbuild
