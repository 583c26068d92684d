#include "store/store_place.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "store/store.hpp"
#include "support/mounts.hpp"

namespace kbuild {
namespace {

constexpr std::uintmax_t room_for_a_toolchain = 4'000'000'000;

bool can_hold_store(const fs::path& folder) {
  const fs::path existing = nearest_existing(folder / "v1/tmp");
  std::error_code hidden;
  return fs::is_directory(existing, hidden) && access(existing.c_str(), W_OK | X_OK) == 0 &&
         !is_noexec(existing);
}

// The name can be guessed, and whoever else can write there chooses the compilers.
bool is_private(const fs::path& folder) {
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool is_roomy(const fs::path& place) {
  std::error_code absent;
  const std::uintmax_t free = fs::space(place.parent_path(), absent).available;
  return !absent && free >= room_for_a_toolchain;
}

// The best comes first. /var/tmp is seldom cleaned, and seldom lies in memory.
std::vector<fs::path> spare_places(const Environment& environment) {
  std::vector<fs::path> places;
  for (const fs::path parent :
       Strings{variable(environment, "TMPDIR").value_or("/var/tmp"), "/var/tmp", "/tmp"}) {
    places.push_back(fs::absolute(parent) / fmt::format("kbuild-{}", geteuid()));
  }
  std::erase_if(places, std::not_fn(can_hold_store));
  std::ranges::stable_partition(places, is_roomy);
  std::ranges::stable_partition(places, is_private);
  return places;
}

// An image may bring its toolchains in a home that is read-only once it runs.
void borrow_toolchains(const fs::path& from, const fs::path& to) {
  for (const char* kind : {"v1/layers", "v1/imports"}) {
    for (const fs::path& entry : folder_entries(from / kind)) {
      std::error_code made_meanwhile;
      fs::create_directories(to / kind);
      fs::create_symlink(entry, to / kind / entry.filename(), made_meanwhile);
    }
  }
}

}  // namespace

Environment with_usable_store(Environment environment, Reporter& reporter) {
  const fs::path usual = StorePaths::from(environment).home;
  if (variable(environment, "KBUILD_HOME") || can_hold_store(usual)) {
    return environment;
  }
  for (const fs::path& place : spare_places(environment)) {
    if (mkdir(place.c_str(), S_IRWXU) == 0) {
      reporter.warning(fmt::format(
          "{} {}, so the store is {}; set KBUILD_HOME to choose another", usual.string(),
          is_noexec(usual) ? "is mounted noexec" : "cannot be written", place.string()));
      if (!is_noexec(usual)) {
        borrow_toolchains(usual, place);
      }
    }
    if (is_private(place)) {
      environment["KBUILD_HOME"] = place;
      break;
    }
  }
  // With no place at all, a command that needs no store still runs, and any other names the remedy.
  return environment;
}

void require_exec_store(const fs::path& folder) {
  require_exec_mount(folder, "the store", "set KBUILD_HOME to a folder");
}

}  // namespace kbuild
