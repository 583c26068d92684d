#include "generate/card.hpp"

#include <fmt/format.h>

#include "generate/render.hpp"
#include "support/lfs_pointer.hpp"
#include "support/url_secrets.hpp"

namespace kbuild {
namespace {

// Read from the text: a Python-only kernel builds without any toolchain, and so without Python.
Strings exported_names(const std::string& module) {
  Strings names;
  bool inside = false;
  for (const std::string& line : split(module, "\r\n")) {
    const std::string code = line.substr(0, line.find('#'));
    const std::size_t start = inside ? 0 : code.find('=');
    if (!inside && (!code.starts_with("__all__") || start == std::string::npos)) {
      continue;
    }
    const Strings parts = split(code.substr(start), "\"'", Empty::keep);
    for (std::size_t i = 1; i + 1 < parts.size(); i += 2) {
      names.push_back(parts[i]);
    }
    inside = code.find_first_of("])", start) == std::string::npos;
  }
  return names;
}

Strings layer_classes(const FileSet& package) {
  Strings classes;
  for (const char* path : {"layers/__init__.py", "layers.py"}) {
    if (!package.contains(path)) {
      continue;
    }
    for (const std::string& line : split(package.at(path).read(), "\r\n")) {
      if (const auto name =
              line.starts_with("class ") ? match(line, "class +([^ (:]+).*") : std::nullopt) {
        classes.push_back(name->front());
      }
    }
  }
  return classes;
}

}  // namespace

std::string render_card(const Project& project, const FileSet& benchmarks) {
  const Spec& spec = project.spec;
  if (!spec.hub_repo_id) {
    throw Error(fmt::format("{} cannot be filled in without a repository", card_file),
                {.hint = "set repo-id in [general.hub]"});
  }
  require_inside_project(project.root, std::string(card_file));
  const std::string text = read_source_text(project.root / card_file).text;
  const auto module = project.package.find("__init__.py");
  Strings functions =
      module == project.package.end() ? Strings{} : exported_names(module->second.read());
  const bool has_layers = std::erase(functions, "layers") > 0;
  try {
    return without_secrets(
        render_jinja(text, {{"repo_id", *spec.hub_repo_id},
                            {"version", spec.version},
                            {"license", to_lower(spec.license)},
                            {"upstream", or_null(spec.upstream)},
                            {"source", or_null(spec.source)},
                            {"has_benchmark", benchmarks.contains("benchmark.py")},
                            {"functions", functions},
                            {"layers", has_layers ? layer_classes(project.package) : Strings{}}}));
  } catch (const std::exception& error) {
    throw Error(fmt::format("cannot fill in {}: {}", card_file, error.what()),
                {.hint = "a card can use variables, list[index], if, elif, else and for"});
  }
}

ProjectExtras find_extras(const Project& project) {
  require_inside_project(project.root, "benchmarks");
  Strings paths = list_project_files(project.root, "benchmarks");
  if (fs::exists(project.root / card_file)) {
    paths.emplace_back(card_file);
  }
  if (paths.empty()) {
    return {};
  }
  FileFilter filter(project.root, project.spec_file, Untracked::leave_out);
  std::erase_if(paths, [&](const std::string& path) { return !filter.admits(path); });
  // Unlike an input, one that is not tracked would not make the build dirty.
  if (filter.failure()) {
    return {.warnings = {"the card and the benchmarks are left out, since kbuild cannot tell which "
                         "git tracks: " +
                         *filter.failure()}};
  }
  ProjectExtras extras{.has_card = std::erase(paths, card_file) > 0, .warnings = filter.warnings()};
  FileSet files;
  for (const std::string& path : paths) {
    require_inside_project(project.root, path);
    if (fs::is_regular_file(project.root / path)) {
      const Blob content(Digest::of_file(project.root / path), project.root / path);
      if (content.size() < longest_lfs_pointer) {
        reject_lfs_pointer(path, content.read());
      }
      files.emplace(path, content);
    }
  }
  extras.benchmarks = files_under(files, "benchmarks");
  return extras;
}

}  // namespace kbuild
