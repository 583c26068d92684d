#pragma once

#include "loader/runtime.hpp"

namespace kbuild::guest {

// What to do with a link at the end of a path.
enum class Last : std::uint8_t {
  follow,
  keep,   // Unless a slash comes after it, as for lstat.
  entry,  // Even then, as for unlink.
};

// A file, or the name of one that is yet to be made. No folder on its way is a link.
struct Place {
  Path inside;
  Path host;
  const Layout::Mount* mount = nullptr;
  bool is_missing = false;  // Known only with Last::follow.
  int descriptor = -1;      // If it is a pipe or a terminal, which has no path in the sandbox.

  bool is_writable() const { return mount->access == Access::writable; }
  bool is_mount_point() const { return inside.view().size() == mount->inside.size; }
};

// Does what the kernel does with a path in a mount namespace. An empty path is an error.
long resolve(Place& place, long folder_fd, const char* path, Last last);

// The place of an open file, or of the current folder for AT_FDCWD.
long locate(Place& place, long fd);

// Like readlink. The links of /proc/self lead to paths in the sandbox.
long read_link(const Place& place, char* target, std::size_t size);

}  // namespace kbuild::guest
