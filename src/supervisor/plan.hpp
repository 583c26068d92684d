#pragma once

#include <span>
#include <string>
#include <vector>

#include "loader/protocol.hpp"

namespace kbuild::supervisor {

// Its paths have no link and no final slash.
struct Mount {
  std::string host;
  std::string inside;
  guest::Access access;
};

// What to run, from these arguments: CONFINEMENT FOLDER [OPTION HOST INSIDE]... -- COMMAND
struct Plan {
  explicit Plan(std::span<char*> arguments);

  // The host's path of the command's first folder, which is a mount.
  std::string host_folder() const;

  // Returns a sealed file that holds the guest::Layout.
  int write_layout() const;

  bool has_landlock;
  bool has_filter;
  bool pinned_only;
  std::string folder;
  std::string loader;
  std::vector<Mount> mounts;
  char** command;
};

}  // namespace kbuild::supervisor
