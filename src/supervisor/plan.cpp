#include "supervisor/plan.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <ranges>

#include "supervisor/filter.hpp"
#include "supervisor/system.hpp"

namespace kbuild::supervisor {
namespace {

using guest::Access;
using guest::Layout;

std::string without_root(const std::string& path) { return path == "/" ? "" : path; }

}  // namespace

Plan::Plan(std::span<char*> arguments) {
  const std::vector<std::string_view> words(arguments.begin(), arguments.end());
  has_landlock = words.at(0) == "landlock";
  pinned_only = words.at(0) == "pinned-only";
  has_filter = words.at(0) != "none";
  folder = without_root(std::string(words.at(1)));
  loader = std::filesystem::read_symlink("/proc/self/exe").replace_filename("kbuild-loader");
  const std::map<std::string_view, Access> options{{"--ro-bind", Access::read_only},
                                                   {"--pinned", Access::pinned},
                                                   {"--bind", Access::writable},
                                                   {"--device", Access::device},
                                                   {"--own-process", Access::own_process}};
  std::size_t at = 2;
  for (; words.at(at) != "--"; at += 3) {
    mounts.push_back({.host = without_root(std::string(words.at(at + 1))),
                      .inside = without_root(std::string(words.at(at + 2))),
                      .access = options.at(words.at(at))});
  }
  command = &arguments[at + 1];
}

std::string Plan::host_folder() const {
  for (const Mount& mount : mounts | std::views::reverse) {
    if (mount.inside == folder) {
      return mount.host + "/";
    }
  }
  throw std::runtime_error(folder + " is not a mount");
}

int Plan::write_layout() const {
  const int file = checked(memfd_create("layout", MFD_ALLOW_SEALING), "memfd_create");
  checked(ftruncate(file, sizeof(Layout)), "ftruncate");
  void* memory = mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  checked(memory == MAP_FAILED ? -1 : 0, "mmap");
  Layout& layout = *static_cast<Layout*>(memory);
  std::uint32_t used = 0;
  const auto add = [&](const std::string& text) {
    const Layout::Text placed{.start = used, .size = static_cast<std::uint32_t>(text.size())};
    used += placed.size + 1;
    if (used > layout.bytes.size() || mounts.size() > layout.mounts.size()) {
      throw std::runtime_error("a command can have at most " +
                               std::to_string(layout.mounts.size()) + " mounts");
    }
    std::ranges::copy(text, &layout.bytes[placed.start]);
    return placed;
  };
  layout.patches_libc = !has_filter;
  layout.pinned_only = pinned_only;
  for (const sock_filter& instruction : filter_for(pinned_only)) {
    layout.filter.at(layout.filter_size++) = instruction;
  }
  layout.user = geteuid();
  layout.group = getegid();
  layout.loader = add(loader);
  for (const Mount& mount : mounts) {
    layout.mounts[layout.mount_count++] = {
        .inside = add(mount.inside), .host = add(mount.host), .access = mount.access};
  }
  munmap(memory, sizeof(Layout));
  checked(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW), "F_ADD_SEALS");
  return file;
}

}  // namespace kbuild::supervisor
