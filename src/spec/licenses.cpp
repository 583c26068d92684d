#include "spec/licenses.hpp"

#include <fmt/format.h>

namespace kbuild {

bool is_license_file(const std::string& path) {
  // LICENSE.APACHE and LICENSE-2.0 are such files, and license_check.py is not.
  const std::string ending = fs::path(path).extension();
  return match(to_lower(path),
               "((un)?licen[cs]e|copying|notice|authors)([-_.][^/]*)?|licen[cs]es/[^/]+") &&
         (match(ending, R"((\.[-A-Z0-9]+)?)") || match(to_lower(ending), R"(\.(txt|md|rst))"));
}

void stage_licenses(ProjectReader& reader, Project& project) {
  if (const auto& listed = project.spec.extension.project.license_files) {
    for (const Entry& file : stage_files(reader, *listed, project, Staging::to_ship)) {
      project.licenses.emplace(file.text, project.other_files.at(file.text));
    }
    return;
  }
  std::vector<fs::path> paths = folder_entries(project.root);
  append(paths, folder_entries(project.root / "LICENSES"));
  std::ranges::sort(paths);
  for (const fs::path& file : paths) {
    const std::string path = file.lexically_relative(project.root);
    if (std::error_code broken_link;
        !is_license_file(path) || !fs::is_regular_file(file, broken_link)) {
      continue;
    }
    if (!is_within(fs::canonical(file), project.root)) {
      project.warnings.push_back(fmt::format(
          "{} does not ship, since it is a link that leaves the project; put a copy there", path));
    } else if (reader.admits(path)) {
      project.licenses.emplace(path, reader.read(path, std::nullopt));
    }
  }
}

}  // namespace kbuild
