#include "audit/package_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tree/metadata.hpp"

namespace kbuild {
namespace {

bool is_litter(const std::string& name) {
  return name == "__pycache__" ||
         (name.starts_with('.') &&
          match(name,
                R"(\.(git.*|DS_Store|[a-z]+_cache|ipynb_checkpoints|clang.*|.*\.sw.|[#_].*))"));
}

// kernel-builder's editable install leaves one among the sources.
bool is_generated(const fs::path& ops_module) {
  const std::string text = fs::is_regular_file(ops_module) ? read_file(ops_module) : "";
  return text.contains("def add_op_namespace_prefix") && text.contains("torch.ops");
}

std::string why_unshipped(const Spec& spec, const fs::path& path) {
  if (std::ranges::any_of(path,
                          [](const fs::path& part) { return part.string().starts_with('.'); })) {
    return "hidden files are left out";
  }
  if (is_shipped(spec, package_folder(spec) / path)) {
    return "its folder looks like a build's result";
  }
  return path.has_extension()
             ? fmt::format("pyext lacks \"{}\"", path.extension().string().substr(1))
             : "it has no extension that pyext could name";
}

}  // namespace

Strings unshipped_files(const Project& project) {
  const std::string folder = package_folder(project.spec);
  // One listing follows links to folders, and the other has the hidden files.
  std::set<std::string> paths;
  for (const std::string& path : list_project_files(project.root, folder)) {
    paths.insert(path.substr(folder.size() + 1));
  }
  for (auto entry = fs::recursive_directory_iterator(project.root / folder,
                                                     fs::directory_options::skip_permission_denied);
       entry != fs::recursive_directory_iterator(); ++entry) {
    if (std::error_code broken_link; is_litter(entry->path().filename())) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(broken_link)) {
      paths.insert(entry->path().lexically_relative(project.root / folder));
    }
  }
  std::erase_if(paths, [&](const std::string& path) {
    return project.package.contains(path) || project.sources.contains(folder + "/" + path) ||
           (path == "_ops.py" && is_generated(project.root / folder / path));
  });
  return {paths.begin(), paths.end()};
}

Findings check_unshipped(const Project& project, const Strings& unshipped) {
  Findings findings;
  const auto add = [&](const char* check, const std::string& path, std::string message) {
    findings.push_back({.check = check,
                        .severity = Severity::warning,
                        .message = std::move(message),
                        .file = package_folder(project.spec) + "/" + path,
                        .folder = project.shown_root});
  };
  for (const std::string& path : unshipped) {
    if (path == "_ops.py") {
      add("module-clash", path, "does not ship: the _ops.py that kbuild generates replaces it");
    } else if (!project.unversioned.contains(package_folder(project.spec) + "/" + path)) {
      add("unshipped-file", path, "does not ship: " + why_unshipped(project.spec, path));
    }
  }
  if (const std::string name(signature_file); project.package.contains(name)) {
    add("module-clash", name, "would be taken for the variant's signature");
  }
  return findings;
}

}  // namespace kbuild
