#include "session/editable_install.hpp"

#include <fmt/format.h>

#include "release/import_hooks.hpp"
#include "tree/recorded_folder.hpp"

namespace kbuild {
namespace {

constexpr const char* editable_folder = "build/.editable";
constexpr const char* links_record_file = ".kbuild-links.json";

// Where the wheel has each of the project's own files, and where the project does.
TextTable installed_sources(const Project& project) {
  const Spec& spec = project.spec;
  TextTable sources;
  for (const fs::path place : keys_of(project.package)) {
    if (!spec.is_extension()) {
      sources[spec.module / place] = package_folder(spec) / place;
    }
    for (const InstalledFiles& files : spec.extension.files) {
      const std::string path =
          (files.from / place.lexically_relative(files.into)).lexically_normal();
      if (project.other_files.contains(path) &&
          project.other_files.at(path).digest() == project.package.at(place).digest()) {
        sources[place] = project.moved.contains(path) ? project.moved.at(path) : path;
      }
    }
  }
  return sources;
}

// Takes the project's own files out of `files`, and gives the target of a link for each.
TextTable extract_links(const Project& project, FileSet& files) {
  TextTable links;
  for (const auto& [place, path] : installed_sources(project)) {
    // kbuild may have put a file of its own in that place.
    if (files.contains(place) && files.at(place).digest() == Digest::of_file(project.root / path)) {
      files.erase(place);
      links[place] = project.root / path;
    }
  }
  return links;
}

bool is_link_to(const fs::path& path, const fs::path& target) {
  return fs::is_symlink(path) && fs::read_symlink(path) == target;
}

// Whatever else is in the tree stays, such as what the package wrote beside its modules.
void update_tree(const fs::path& tree, const FileSet& files, const TextTable& links,
                 Reporter& reporter) {
  const RecordedFolder linked(tree, links_record_file);
  for (const std::string& place : linked.written().paths()) {
    if (has_clear_way(tree, place) && fs::is_symlink(tree / place) &&
        !(links.contains(place) && is_link_to(tree / place, links.at(place)))) {
      fs::remove(tree / place);
    }
  }
  RecordedFolder(tree).update(files, OnConflict::save_aside, reporter);
  WrittenFiles written;
  for (const auto& [place, target] : links) {
    written.add(place, Digest::of(target).hex());
  }
  linked.record(written);
  for (const auto& [place, target] : links) {
    const fs::file_status status = fs::symlink_status(tree / place);
    if (!has_clear_way(tree, place) || fs::is_directory(status)) {
      throw Error(
          fmt::format("cannot link {}: a file or a folder is in the way", (tree / place).string()),
          {.hint = "move it away"});
    }
    if (is_link_to(tree / place, target)) {
      continue;
    }
    // Some editors save by putting a file in the link's place.
    if (fs::exists(status)) {
      save_aside(tree, place, reporter);
      fs::remove(tree / place);
    }
    fs::create_directories((tree / place).parent_path());
    fs::create_symlink(target, tree / place);
  }
}

// Every Python of the environment runs the finder as it starts, so a package goes without one if
// its sources are all that it needs.
bool needs_built_files(const Project& project) {
  return project.spec.is_extension() || std::ranges::any_of(project.package, [](const auto& file) {
           return file.first.ends_with(".py") && file.second.read().contains("_ops");
         });
}

}  // namespace

FileSet install_editable(const Project& project, const std::string& variant, FileSet files,
                         Reporter& reporter) {
  require_inside_project(project.root, fs::path(editable_folder) / variant);
  const fs::path parent = project.root / editable_folder;
  const std::string tree = parent / variant;
  if (tree.contains('\n')) {
    throw Error("Python cannot be pointed at a folder whose path has a line break");
  }
  const Json facts{{"project", project.root}, {"tree", tree}, {"roots", import_roots(files)}};
  const TextTable links = extract_links(project, files);
  fs::create_directories(parent);
  const FileLock lock = FileLock::acquire(parent);
  update_tree(tree, files, links, reporter);

  FileSet pointers;
  std::string lines = tree + '\n';
  if (needs_built_files(project)) {
    const std::string finder = fmt::format("__editable___{}_finder", project.spec.module);
    pointers.emplace(finder + ".py",
                     module_with_facts("editable_finder.py", facts, "install(FACTS)"));
    lines += fmt::format("import {}\n", finder);
  }
  pointers.emplace(fmt::format("__editable__.{}.pth", project.spec.module), Blob(lines));
  return pointers;
}

}  // namespace kbuild
