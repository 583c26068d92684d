#include "spec/assembly.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/source_kind.hpp"

namespace kbuild {
namespace {

// By #include, .include or .incbin, the last perhaps within a C string.
bool names_file(const std::string& line, const std::string& path) {
  const auto named = match(line.substr(0, line.find("//")),
                           R"((\s*#\s*include|.*\.include|.*\.incbin)[ \t\\]*["<]([^">\\]*).*)");
  if (!named) {
    return false;
  }
  const std::string tail =
      replace_all(fs::path(named->back()).lexically_normal().string(), "../", "");
  return path == tail || path.ends_with("/" + tail);
}

bool is_part_of_another(const std::string& path, const FileSet& files) {
  const std::string name = fs::path(path).filename();
  return std::ranges::any_of(files, [&](const FileSet::value_type& file) {
    const std::string text = file.second.read();
    return text.contains(name) &&
           std::ranges::any_of(split(text, "\r\n"), [&](const std::string& line) {
             return line.contains(name) && names_file(line, path);
           });
  });
}

bool is_for_amd_gpus(const std::string& text) {
  return text.contains(".amdgcn_target") || text.contains(".amdhsa_kernel") ||
         text.contains("s_endpgm");
}

}  // namespace

void set_aside_foreign_assembly(const Component& component, Project& project) {
  for (const auto& [path, where] : component.sources) {
    const bool has_other_syntax = path.ends_with(".asm") || path.ends_with(".nasm");
    if (kind_of(path) != SourceKind::assembly && !has_other_syntax) {
      continue;
    }
    if (is_part_of_another(path, project.sources)) {
      project.unassembled.insert(path);
    } else if (has_other_syntax || is_for_amd_gpus(project.sources.at(path).read())) {
      project.unassembled.insert(path);
      project.warnings.push_back(at_place(
          where, fmt::format("{} is not assembled: kbuild takes GNU assembly for the host, in "
                             ".S and .s files",
                             path)));
    }
  }
}

}  // namespace kbuild
