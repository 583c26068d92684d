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

// What an action's key is made of, each part under the name that --explain gives it.
using KeyParts = std::map<std::string, std::string>;

// One command with all that it can see. Its result depends on nothing else.
struct Action {
  std::string label;           // For people; not part of the key.
  std::string step = "other";  // Its kind, for counts; not part of the key.
  Strings argv;
  const Toolchain* toolchain = nullptr;
  std::vector<InputFolderPtr> inputs;
  FileSet given;  // Put in /tmp. Unlike those of inputs, their contents are part of the key.
  Environment variables;
  Strings outputs;          // Relative to build_folder, or in /tmp.
  Strings temp_extensions;  // By-products with these endings are kept too, under "temps/".
  std::string speedups;     // Keeps apart results that should be equal but are made differently.

  // None of these changes the result.
  bool keeps_log = false;  // What it prints is an output, under log_output.
  bool transient = false;  // Never cached.
  bool local = false;      // Never in a remote cache.
  std::string path_map_flag;
  std::size_t threads = 1;
  Strings thread_flags;
  std::uint64_t known_peak = 0;  // For one thread. Zero if it has not run before.

  // They cover the inputs' names but not their contents; see ActionCache.
  KeyParts key_parts() const;
  Digest key() const;

  std::optional<Digest> digest_of(const std::string& path) const;
  Strings input_paths() const;
};

inline constexpr const char* log_output = "log";

}  // namespace kbuild
