#include "support/mounts.hpp"

#include <fmt/format.h>
#include <sys/statvfs.h>

#include "support/error.hpp"

namespace kbuild {

fs::path nearest_existing(const fs::path& path) {
  fs::path existing = fs::absolute(path);
  for (std::error_code hidden;
       existing.has_relative_path() && !fs::exists(fs::symlink_status(existing, hidden));) {
    existing = existing.parent_path();
  }
  return existing;
}

bool is_noexec(const fs::path& path) {
  struct statvfs mount{};
  return statvfs(nearest_existing(path).c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0;
}

void require_exec_mount(const fs::path& path, std::string_view what, std::string_view remedy) {
  if (is_noexec(path)) {
    throw Error(fmt::format("{} in {} cannot be used: its file system is mounted noexec", what,
                            path.string()),
                {.hint = fmt::format("{} on a file system that lets programs run", remedy)});
  }
}

}  // namespace kbuild
