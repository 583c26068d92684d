#include "support/home_folder.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>

namespace kbuild {

fs::path home_folder(const Environment& environment) {
  if (const auto home = variable(environment, "HOME")) {
    return *home;
  }
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &account, strings.data(), strings.size(), &found);
  return found == nullptr ? "/" : found->pw_dir;
}

void link_all_but(const fs::path& left_out, const fs::path& from, const fs::path& to) {
  fs::create_directories(to);
  for (const fs::path& entry : folder_entries(fs::absolute(from))) {
    if (entry.filename() != left_out) {
      fs::create_symlink(entry, to / entry.filename());
    }
  }
}

}  // namespace kbuild
