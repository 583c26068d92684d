#include "release/watched_paths.hpp"

#include <algorithm>
#include <array>

namespace kbuild {
namespace {

// Git and pytest look for these in each folder above the project.
constexpr std::array inherited_files{".gitattributes", "conftest.py",    "pytest.ini",
                                     ".pytest.ini",    "pytest.toml",    ".pytest.toml",
                                     "tox.ini",        "pyproject.toml", "setup.cfg"};

// Git records no path below a link or a submodule.
fs::path recorded_part(const fs::path& root, const fs::path& path) {
  fs::path part;
  for (const fs::path& name : path) {
    part /= name;
    if (fs::is_symlink(root / part) || fs::exists(root / part / ".git")) {
      break;
    }
  }
  return part;
}

void watch(const fs::path& root, const fs::path& path, Strings& watched);

void watch_target(const fs::path& root, const fs::path& link, Strings& watched) {
  // The empty name makes the normal form end in a slash, whether or not the link's text does.
  const fs::path target =
      (link.parent_path() / fs::read_symlink(link) / "").lexically_normal().parent_path();
  if (is_within(target, root)) {
    watch(root, target.lexically_relative(root), watched);
  }
}

void watch(const fs::path& root, const fs::path& path, Strings& watched) {
  const fs::path part = recorded_part(root, path);
  if (std::ranges::any_of(watched, [&](const std::string& old) { return is_within(part, old); })) {
    return;
  }
  watched.push_back(part);
  if (fs::is_symlink(root / part)) {
    watch_target(root, root / part, watched);
  } else if (part != "." && fs::is_directory(root / part)) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(
             root / part, fs::directory_options::skip_permission_denied)) {
      if (entry.is_symlink()) {
        watch_target(root, entry.path(), watched);
      }
    }
  }
}

}  // namespace

Strings watched_paths(const fs::path& root, const fs::path& folder, const Strings& pipeline) {
  Strings watched = pipeline;
  append(watched, {".gitmodules", ".lfsconfig"});
  watch(root, folder, watched);
  fs::path above;
  for (const fs::path& name : folder) {
    for (const char* file : inherited_files) {
      watch(root, above / file, watched);
    }
    above /= name;
  }
  std::ranges::sort(watched);
  return contains(watched, ".") ? Strings{} : watched;
}

}  // namespace kbuild
