#include "supervisor/landlock.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "supervisor/system.hpp"

namespace kbuild::supervisor {
namespace {

using guest::Access;
using Rights = std::uint64_t;

// The pinned kernel headers are older than Landlock.
constexpr long create_ruleset = 444;
constexpr long add_rule = 445;
constexpr long restrict_self = 446;
constexpr Rights execute = 1 << 0;
constexpr Rights write_file = 1 << 1;
constexpr Rights read_file = 1 << 2;
constexpr Rights read_folder = 1 << 3;
constexpr Rights make_devices = (1 << 6) | (1 << 11);
constexpr Rights first_version = (1 << 13) - 1;
constexpr Rights move_across_folders = 1 << 13;

struct [[gnu::packed]] PathRule {
  Rights rights;
  int file;
};

int new_rules(Rights handled) {
  return static_cast<int>(
      checked(syscall(create_ruleset, &handled, sizeof handled, 0), "Landlock"));
}

// A rule belongs to an inode. The file stays open, so that /proc, FUSE and 9P keep that inode.
void allow(int rules, const std::string& path, Rights rights) {
  const int file = checked(open(path.c_str(), O_PATH | O_CLOEXEC), path);
  struct stat status{};
  fstat(file, &status);
  const PathRule rule{
      .rights = S_ISDIR(status.st_mode) ? rights : rights & (execute | write_file | read_file),
      .file = file};
  checked(syscall(add_rule, rules, 1, &rule, 0), "Landlock, for " + path);
}

}  // namespace

long landlock_version() { return std::max(0L, syscall(create_ruleset, nullptr, 0, 1)); }

int rules_for(const Plan& plan) {
  const int rules = new_rules(first_version);
  allow(rules, plan.loader, execute | read_file);
  for (const Mount& mount : plan.mounts) {
    const std::string path = mount.host.empty() ? "/" : mount.host;
    if (mount.access == Access::writable) {
      allow(rules, path, first_version & ~make_devices);
    } else if (mount.access == Access::device) {
      allow(rules, path, read_file | write_file);
    } else if (mount.access != Access::own_process) {
      allow(rules, path, read_file | read_folder);
    }
  }
  return rules;
}

int rules_hiding_proc() {
  const int rules = new_rules(read_file | move_across_folders);
  for (const auto& entry : std::filesystem::directory_iterator("/")) {
    if (entry.path() != "/proc" && !entry.is_symlink()) {
      allow(rules, entry.path(), read_file | move_across_folders);
    }
  }
  for (const char* path : {"/proc/cpuinfo", "/proc/meminfo", "/proc/stat"}) {
    allow(rules, path, read_file);
  }
  return rules;
}

void enforce(int rules) { checked(syscall(restrict_self, rules, 0), "Landlock"); }

}  // namespace kbuild::supervisor
