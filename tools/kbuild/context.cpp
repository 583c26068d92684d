#include "context.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/project.hpp"

namespace kbuild {

void Context::print(const Json& value, const std::string& text) const {
  fmt::print("{}", json ? to_text(value) : text);
}

std::vector<fs::path> helper_candidates(const Environment& environment, std::string_view name) {
  std::vector<fs::path> programs;
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  if (const fs::path bundled = prefix / "libexec/kbuild" / name; fs::exists(bundled)) {
    programs.push_back(bundled);
  }
  if (const auto found = find_on_path(environment, name)) {
    programs.push_back(*found);
  }
  return programs;
}

void write_new_files(const FileSet& files, const fs::path& folder, bool replace,
                     std::string_view flag) {
  for (const auto& [path, blob] : files) {
    require_inside_project(fs::weakly_canonical(fs::absolute(folder)), path);
    if (!replace && fs::exists(folder / path)) {
      throw Error(fmt::format("{} exists", (folder / path).lexically_normal().string()),
                  {.hint = fmt::format("pass {} to replace it", flag)});
    }
  }
  write_files(files, folder);
}

}  // namespace kbuild
