#include "spec/extension_files.hpp"

#include <fmt/format.h>

namespace kbuild {
namespace {

void stage_installed(ProjectReader& reader, const InstalledFiles& files, Project& project) {
  std::vector<Entry> patterns = files.patterns;
  for (Entry& pattern : patterns) {
    pattern.text = (fs::path(files.from) / pattern.text).lexically_normal();
  }
  for (const auto& [path, where] : stage_files(reader, patterns, project, Staging::to_ship)) {
    const std::string place =
        (files.into / fs::path(path).lexically_relative(files.from)).lexically_normal();
    const Blob content = project.other_files.at(path).as_executable(
        is_executable(project.root / reader.place_of(path)));
    const bool is_reserved =
        match(place, R"(metadata\.json.*|provenance\.intoto\.json|kbuild-sbom\.cdx\.json|)"
                     R"([^/]*\.dist-info/.*)")
            .has_value();
    if (is_reserved ||
        project.package.emplace(place, content).first->second.digest() != content.digest()) {
      throw Error(fmt::format("'{}' would be installed as {}, which is {}", path, place,
                              is_reserved ? "kbuild's to write" : "another file's place"),
                  {.where = where, .hint = "leave it out, or give it another `into`"});
    }
  }
}

}  // namespace

void stage_extension(ProjectReader& reader, Project& project) {
  Extension& extension = project.spec.extension;
  extension.headers = stage_files(reader, extension.headers, project);
  for (const InstalledFiles& files : extension.files) {
    stage_installed(reader, files, project);
  }
  if (const auto& readme = extension.project.readme) {
    project.other_files.emplace(readme->text, reader.read(readme->text, readme->where));
  }
}

}  // namespace kbuild
