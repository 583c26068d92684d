#include "spec/project.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "spec/assembly.hpp"
#include "spec/extension_files.hpp"
#include "spec/flags.hpp"
#include "spec/flake.hpp"
#include "spec/licenses.hpp"
#include "spec/option_files.hpp"
#include "spec/project_reader.hpp"
#include "support/limits.hpp"

namespace kbuild {
namespace {

constexpr std::array spec_names{"build.toml", "build.yaml", "build.yml"};

// A variant or a generated CMake project, wherever --out put it.
bool is_output(const fs::path& folder) {
  return fs::exists(folder / "generated/library_name.txt") ||
         (folder.string().ends_with("-linux") && fs::exists(folder / "metadata.json"));
}

// A link to a folder is followed unless it leaves the project or leads back above itself.
bool can_follow(const fs::path& root, const fs::path& link) {
  const fs::path target = fs::canonical(root / link);
  for (fs::path above = link; !above.empty();) {
    above = above.parent_path();
    if (is_within(fs::canonical(root / above), target)) {
      return false;
    }
  }
  return is_within(target, root);
}

struct Listing {
  Strings paths;
  std::size_t links_followed = 0;
};

void list_below(const fs::path& root, const fs::path& folder, Listing& listing) {
  for (auto entry = fs::recursive_directory_iterator(root / folder,
                                                     fs::directory_options::skip_permission_denied);
       entry != fs::recursive_directory_iterator(); ++entry) {
    const fs::path path = entry->path().lexically_normal().lexically_relative(root);
    const std::string name = path.filename().string();
    std::error_code broken_link;
    const bool is_folder = entry->is_directory(broken_link);
    if (name.starts_with('.') || name == "__pycache__" || path == "build" || path == "result" ||
        (is_folder && is_output(entry->path()))) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink() && is_folder && can_follow(root, path)) {
      // They can make a few folders appear under any number of paths.
      if (++listing.links_followed > max_folder_links) {
        throw Error(fmt::format("at '{}', over {} links between folders have been followed",
                                path.string(), max_folder_links),
                    {.hint = "narrow the glob, or replace the links with copies"});
      }
      list_below(root, path, listing);
    } else if (entry->is_symlink() || !is_folder) {
      listing.paths.push_back(path.string());
    }
  }
}

void stage_component(ProjectReader& reader, Component& component, Project& project) {
  component.sources = stage_files(reader, component.sources, project);
  component.libraries = stage_files(reader, component.libraries, project, Staging::for_link);
  for (const Entry& include : component.includes) {
    require_inside_project(project.root, include.text, include.where);
    if (!fs::is_directory(project.root / reader.place_of(include.text))) {
      project.warnings.push_back(at_place(
          include.where, fmt::format("the include folder '{}' does not exist", include.text)));
    }
  }
}

[[noreturn]] void reject_missing_init(ProjectReader& reader, const Location& where,
                                      const Project& project) {
  const std::string path = package_folder(project.spec) + "/__init__.py";
  const bool exists = fs::exists(project.root / path);
  if (exists && !reader.admits(path)) {
    throw Error(fmt::format("git does not track {}, so it cannot ship", path),
                {.where = where, .hint = "`git add` the package's files"});
  }
  throw Error("the Python package lacks " + path,
              {.where = where,
               .hint = exists ? R"(pyext replaces the default list, so add "py" to it)"
                              : "the package's folder is the kernel's name, with '_' for '-'"});
}

void stage_package(ProjectReader& reader, const Location& where, Project& project) {
  const Spec& spec = project.spec;
  const std::string folder = package_folder(spec);
  reject_broken_link(project.root, folder, where);
  require_inside_project(project.root, folder, where);
  for (const std::string& path : list_project_files(project.root, extension_folder(spec))) {
    if (!is_shipped(spec, path)) {
      if (fs::is_directory(project.root / path)) {
        require_inside_project(project.root, path);
      }
      continue;
    }
    const bool is_python = path.ends_with(".py") || path.ends_with(".pyi");
    const bool is_in_package = path.starts_with(folder + "/");
    if ((is_python && !is_in_package) ||
        (!project.sources.contains(path) && !reader.admits(path))) {
      continue;
    }
    const Blob content = reader.read(path, std::nullopt);
    if (is_in_package) {
      project.package.emplace(path.substr(folder.size() + 1),
                              content.as_executable(is_executable(project.root / path)));
    }
    // Headers that ship for run-time compilation need not be listed again in src.
    if (!is_python) {
      project.sources.emplace(path, content);
    }
  }
  for (const char* name : {"kbuild-sbom.cdx.json", "metadata.json", "provenance.intoto.json"}) {
    if (project.package.contains(name)) {
      throw Error(fmt::format("{}/{} would be replaced by the variant's own", folder, name),
                  {.hint = "rename it, or move it to a subfolder"});
    }
  }
  for (const auto& [path, license] : project.licenses) {
    const auto rival = project.package.find(path);
    if (spec.layout != BuildLayout::zip && rival != project.package.end() &&
        rival->second.digest() != license.digest()) {
      project.warnings.push_back(fmt::format(
          "{0} does not ship, since {1}/{0} takes its place; rename one of them", path, folder));
    }
  }
  if (!project.package.contains("__init__.py")) {
    reject_missing_init(reader, where, project);
  }
}

void apply_table_settings(const std::vector<Component*>& components, const Project& project) {
  for (const auto& [table, c_flags, platforms] : project.settings.tables) {
    const auto found = std::ranges::find(components, table.text, &Component::name);
    if (found == components.end()) {
      Strings names;
      std::ranges::transform(components, std::back_inserter(names), &Component::name);
      throw Error(fmt::format("{} has no table [{}]", project.spec_file, table.text),
                  {.where = table.where, .hint = suggest(table.text, names)});
    }
    (*found)->c_flags = c_flags;
    (*found)->platforms = platforms;
  }
}

// A build would otherwise go on without the settings or the pins that such a file holds.
void reject_misnamed_files(const fs::path& folder) {
  for (const fs::path& entry : folder_entries(folder)) {
    const std::string name = entry.filename();
    const auto parts = match(to_lower(name), R"(kbuild\.(toml|lock)(\.txt|\.toml)? *)");
    const std::string meant = parts ? "kbuild." + parts->front() : name;
    if (meant != name && !fs::exists(folder / meant)) {
      throw Error(
          fmt::format("kbuild does not read '{}'", (folder / name).lexically_normal().string()),
          {.hint = "rename it to " + meant});
    }
  }
}

void add_spec_warnings(int edition, Project& project) {
  const Spec& spec = project.spec;
  if (edition < 4) {
    project.warnings.push_back(fmt::format(
        "{} is edition {}, read as version {} with the license '{}'; `kbuild update-build` "
        "rewrites it as edition {}",
        project.spec_file, edition, spec.version, spec.license, newest_edition));
  }
  for (const Component& kernel : spec.kernels) {
    if (!contains(spec.backends, kernel.backend)) {
      project.warnings.push_back(fmt::format("[{}] is never built: general.backends lacks \"{}\"",
                                             kernel.name, backend_name(kernel.backend)));
    }
  }
}

}  // namespace

void require_inside_project(const fs::path& root, const std::string& path,
                            const std::optional<Location>& where) {
  const fs::path target = fs::weakly_canonical(root / path);
  if (is_within(target, root)) {
    return;
  }
  // Results are often kept on another disk. A stranger's project could hold such a link too.
  const fs::path results = fs::weakly_canonical(root / "build");
  const bool is_result = !where && !is_within(results, root) && is_within(target, results);
  throw Error(fmt::format("'{}' leaves the project: it leads to {}", path, target.string()),
              {.where = where,
               .hint = is_result ? fmt::format("kbuild uses that folder only where you name it: "
                                               "build with `--out {0}`, and package or upload {0}",
                                               results.string())
                                 : "replace the link with a copy"});
}

Strings spec_files_in(const fs::path& folder) {
  Strings found;
  for (const char* name : spec_names) {
    if (fs::exists(folder / name)) {
      found.emplace_back(name);
    }
  }
  return found;
}

fs::path find_spec_file(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    throw Error(fmt::format("{} is not a folder", folder.string()),
                {.hint = "name the folder that holds build.toml or build.yaml"});
  }
  const Strings found = spec_files_in(folder);
  if (found.empty()) {
    for (const char* name : spec_names) {
      reject_broken_link(folder, name);
    }
    throw Error(fmt::format("{} has no build.toml or build.yaml", fs::canonical(folder).string()),
                {.hint = "name a kernel's folder, or start one with `kbuild init`"});
  }
  if (found.size() > 1) {
    throw Error(fmt::format("{} has both {}", folder.string(), join(found, " and ")),
                {.hint = "keep one of them"});
  }
  require_inside_project(fs::canonical(folder), found[0]);
  return folder / found[0];
}

Node parse_spec_file(const fs::path& file) {
  const SourceText source = read_source_text(file);
  return file.extension() == ".toml" ? parse_toml(source) : parse_yaml(source);
}

Project load_project(const fs::path& folder, Untracked untracked) {
  const fs::path spec_file = find_spec_file(folder);
  const Node document = parse_spec_file(spec_file);
  Project project{.root = fs::canonical(folder),
                  .shown_root = folder,
                  .spec_file = spec_file.filename().string(),
                  .spec = read_spec(document)};
  add_spec_warnings(edition_of(document), project);

  reject_misnamed_files(folder);
  FileFilter filter(project.root, project.spec_file, untracked);
  ProjectReader reader(project.root, project.spec.extension.generated, filter);
  project.definition.emplace(project.spec_file, reader.read(project.spec_file, std::nullopt));
  if (const std::string name(settings_file); fs::exists(fs::symlink_status(folder / name))) {
    project.definition.emplace(name, reader.read(name, std::nullopt));
    project.settings = read_settings(parse_toml(read_source_text(folder / settings_file)));
  }
  if (fs::is_regular_file(folder / "flake.nix")) {
    append(project.warnings, flake_warnings(reader.read("flake.nix", std::nullopt).read()));
  }
  if (project.spec.is_extension()) {
    stage_extension(reader, project);
  }
  stage_licenses(reader, project);
  std::vector components{&project.spec.binding};
  for (Component& kernel : project.spec.kernels) {
    components.push_back(&kernel);
  }
  apply_table_settings(components, project);
  for (Component* component : components) {
    stage_component(reader, *component, project);
  }
  for (Component* component : components) {
    for (auto* flags : {&component->c_flags, &component->cxx_flags, &component->gpu_flags}) {
      *flags = with_option_files(*flags, project.sources);
    }
    // Other backends' tables have sources that kbuild does not know.
    if (is_compiled_backend(component->backend) && !component->is_rust) {
      for (const auto& [text, where] : flag_remarks(*component)) {
        project.warnings.push_back(at_place(where, text));
      }
      set_aside_foreign_assembly(*component, project);
    }
  }
  if (has_kernel_package(project.spec)) {
    stage_package(reader, document.require("general").require("name").where, project);
  }
  project.moved = reader.moved();
  project.unversioned = filter.unversioned();
  append(project.warnings, filter.warnings());
  project.includes = std::make_shared<const IncludeGraph>(project.sources);
  return project;
}

bool has_kernel_package(const Spec& spec) {
  return spec.framework != Framework::library && !spec.is_extension();
}

std::string extension_folder(const Spec& spec) {
  if (spec.framework == Framework::mlx_noarch) {
    return "mlx-ext";
  }
  return spec.framework == Framework::tvm_ffi ? "tvm-ffi-ext" : "torch-ext";
}

std::string package_folder(const Spec& spec) { return extension_folder(spec) + "/" + spec.module; }

bool is_shipped(const Spec& spec, const fs::path& path) {
  // An editable install leaves a generated _ops.py among the sources.
  return path != fs::path(package_folder(spec)) / "_ops.py" &&
         std::ranges::any_of(spec.python_extensions, [&](const std::string& extension) {
           return path.string().ends_with("." + extension);
         });
}

Strings list_project_files(const fs::path& root, const fs::path& folder) {
  Listing listing;
  if (fs::is_directory(root / folder)) {
    list_below(root, folder, listing);
  }
  std::ranges::sort(listing.paths);
  return listing.paths;
}

}  // namespace kbuild
