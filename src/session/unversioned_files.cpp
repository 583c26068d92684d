#include "session/unversioned_files.hpp"

#include "support/git.hpp"

namespace kbuild {

Strings unversioned_among(const Host& host, const Project& project, Strings paths) {
  const auto top = find_work_tree(project.root, host.environment);
  if (!top) {
    return {};
  }
  const fs::path folder = *top == project.root ? "" : project.root.lexically_relative(*top);
  const auto head = GitHead::open(GitProgram(*top, host.environment, host.stop), folder);
  if (!head || !head->entries().contains(folder / project.spec_file)) {
    return {};
  }
  // The commit lists a submodule or a link, and not the files below it.
  std::erase_if(paths, [&](const fs::path& path) {
    fs::path reached = folder;
    return std::ranges::any_of(
        path, [&](const fs::path& part) { return head->entries().contains(reached /= part); });
  });
  return paths;
}

}  // namespace kbuild
