#include "porting/setup_spec.hpp"

#include <fmt/format.h>

#include "porting/source_tree.hpp"
#include "porting/toml_text.hpp"
#include "spec/licenses.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

std::set<std::string> headers_of(const SourceTree& tree, const Json& module, Gaps& gaps) {
  const Strings named = module.at("headers");
  Strings roots = module.at("src");
  append(roots, named);
  std::set<std::string> headers = tree.headers_of(roots, module.at("include"), gaps);
  headers.insert(named.begin(), named.end());
  return headers;
}

class SpecWriter {
 public:
  SpecWriter(const SetupScript& script, const std::vector<SetupRun>& runs, const Catalog& catalog)
      : script_(script), runs_(runs), record_(runs.front().record), catalog_(catalog) {}

  WrittenSpec write(const SpecChoices& choices) {
    std::string tables;
    for (const SetupRun& run : runs_) {
      append_missing(spec_.gaps, run.gaps);
      for (const auto& [name, module] : run.record.at("modules").items()) {
        tables += module_table(run, name, module);
      }
      for (const auto& [place, path] : run.record.at("files").items()) {
        installed_.emplace(place, use(run, path));
      }
      if (run.record.at("project").at("dependencies") != record_.at("project").at("dependencies")) {
        gap("the dependencies differ between backends, and the spec has those for " +
                backend_name(runs_.front().row.compute.backend),
            "check `dependencies`");
      }
    }
    const std::string project = project_table();
    const std::string text =
        general_table(choices) + extension_table(choices) + files_tables() + project + tables;
    add_under(spec_.files, generated_sources_folder, generated_);
    spec_.files.emplace(
        "build.toml",
        Blob("# Written by `kbuild init --from setup.py`. kbuild does not read setup.py again.\n" +
             text));
    return spec_;
  }

 private:
  void gap(std::string what, std::string remedy) {
    append_missing(spec_.gaps, {{.what = std::move(what), .remedy = std::move(remedy)}});
  }

  // Keeps the file if this run has generated it. There is one copy for all backends.
  std::string use(const SetupRun& run, const std::string& path) {
    if (!stays_inside(path)) {
      throw Error(fmt::format("the path '{}' leaves the project", path));
    }
    const auto written = run.generated.find(path);
    const auto [first, is_new] = first_seen_.try_emplace(path, &run);
    if (!is_new && first->second != &run &&
        (written != run.generated.end() || generated_.contains(path)) &&
        SourceTree(script_.root, run.generated).read(path) !=
            SourceTree(script_.root, first->second->generated).read(path)) {
      throw Error(
          fmt::format("setup.py writes {} differently for {} and for {}", path,
                      backend_name(first->second->row.compute.backend),
                      backend_name(run.row.compute.backend)),
          {.hint = "a spec has one copy of each file, so choose one backend with --backends"});
    }
    if (written != run.generated.end()) {
      generated_.insert(*written);
    }
    return path;
  }

  // One that no toolkit has would only draw a warning in each build.
  Strings known_archs(const Strings& names, const Compute& compute) {
    GpuArchs archs;
    Strings unknown;
    bool has_lost_ptx = false;
    for (const std::string& name : names) {
      const auto arch = GpuArch::parse(name);
      const bool is_known = arch && std::ranges::any_of(catalog_.computes, [&](const auto& other) {
                              return other.second.backend == compute.backend &&
                                     !other.second.archs.empty() && other.second.can_build(*arch);
                            });
      is_known ? archs.push_back(*arch) : append_missing(unknown, {name});
      has_lost_ptx |= arch && arch->has_ptx() && !compute.can_build(*arch);
    }
    archs = normalized(archs);
    // It was there for newer GPUs.
    if (has_lost_ptx && !archs.empty() && archs.back().suffix().empty()) {
      archs.back() = archs.back().with_ptx(true);
    }
    if (std::ranges::none_of(archs, [&](const GpuArch& arch) { return compute.can_build(arch); })) {
      append(unknown, texts_of(std::exchange(archs, {})));
    }
    if (!unknown.empty()) {
      gap(fmt::format("current toolkits cannot build {}", join(unknown, ", ")),
          fmt::format("the spec has {}; change {} for other GPUs",
                      archs.empty() ? "the default architectures" : join(texts_of(archs), ", "),
                      device_of(compute.backend)->archs_key));
    }
    return texts_of(archs);
  }

  std::string module_table(const SetupRun& run, const std::string& name, const Json& module) {
    const Backend backend = run.row.compute.backend;
    for (const std::string& path :
         headers_of(SourceTree(script_.root, run.generated), module, spec_.gaps)) {
      headers_.insert(use(run, path));
    }
    for (const char* key : {"src", "libraries"}) {
      for (const Json& path : module.at(key)) {
        use(run, path);
      }
    }
    Json table{{"language", "cpp-" + backend_name(backend)}, {"module", name}};
    for (const char* key : {"src", "include", "cxx-flags"}) {
      table[key] = module.at(key);
    }
    if (const DeviceTraits* device = device_of(backend)) {
      table[device->flags_key] = module.at("gpu-flags");
      table[device->archs_key] = known_archs(module.at("archs"), run.row.compute);
      table["hipify"] = device->converts_cuda && !module.at("hipify") ? Json(false) : Json();
    }
    for (const char* key : {"link-flags", "libraries"}) {
      table[key] = module.at(key);
    }
    return toml_table(
        fmt::format("[kernel.{}]",
                    Json(replace_all(name, ".", "-") + "-" + backend_name(backend)).dump()),
        table);
  }

  std::string general_table(const SpecChoices& choices) {
    const std::string own_name = record_.at("name");
    spec_.name = join(split(to_lower(choices.name.empty() ? own_name : choices.name), "-_."), "-");
    if (!match(spec_.name, kernel_name_pattern) || spec_.name == "unknown") {
      throw Error(fmt::format("'{}' cannot name a project", spec_.name),
                  {.hint = "give --name, with letters, digits and dashes, and a letter first"});
    }
    std::string license =
        choices.license.empty() ? record_.at("license").get<std::string>() : choices.license;
    if (license.empty()) {
      license = unknown_license;
      gap("the project's metadata names no licence",
          "set `license` in [general]; licence files ship either way");
    }
    std::set<Backend> backends;
    for (const SetupRun& run : runs_) {
      backends.insert(run.row.compute.backend);
    }
    Json table{
        {"name", spec_.name}, {"edition", newest_edition}, {"version", 1}, {"license", license}};
    for (const Backend backend : backends) {
      table["backends"].push_back(backend_name(backend));
    }
    return toml_table("[general]", table);
  }

  std::string extension_table(const SpecChoices& choices) {
    Json table{{"python", choices.pythons.empty() ? record_.at("pythons") : Json(choices.pythons)}};
    const Strings releases = record_.at("releases");
    if (releases.empty()) {
      gap("the project requires a Torch that kbuild lacks",
          "change that in `dependencies`, or no wheel will install");
    }
    for (const Release& release : releases.empty() ? std::vector<Release>{} : catalog_.releases) {
      if (release.framework == Framework::torch && !contains(releases, release.version.text())) {
        const bool is_older = release.version < Version::parse(releases.front());
        table[is_older ? "minver" : "maxver"] = is_older ? releases.front() : releases.back();
      }
    }
    table["abi-suffix"] = record_.at("abi_suffix") ? Json() : Json(false);
    table["generated"] = generated_.empty() ? "" : generated_sources_folder;
    table["headers"] = SourceTree(script_.root, generated_).with_globs(headers_);
    return toml_table("[torch-extension]", table);
  }

  // One table for each way in which a folder of the project becomes one of the wheel.
  std::string files_tables() {
    std::map<std::pair<fs::path, fs::path>, std::set<std::string>> by_folders;
    for (const auto& [place, path] : installed_) {
      fs::path from = path;
      fs::path into = place;
      while (!from.empty() && from.filename() == into.filename()) {
        from = from.parent_path();
        into = into.parent_path();
      }
      by_folders[{from, into}].insert(path);
    }
    std::string text;
    for (const auto& [folders, paths] : by_folders) {
      text += toml_table(
          "[[torch-extension.files]]",
          {{"from", folders.first},
           {"into", folders.second},
           {"include", SourceTree(script_.root, generated_).with_globs(paths, folders.first)}});
    }
    return text;
  }

  std::string project_table() {
    Json project = record_.at("project");
    if (project.at("readme").is_string()) {
      use(runs_.front(), project.at("readme"));
    }
    if (std::ranges::all_of(project.at("license-files").get<Strings>(), is_license_file)) {
      project.erase("license-files");
    }
    return toml_table("[torch-extension.project]", project);
  }

  const SetupScript& script_;
  const std::vector<SetupRun>& runs_;
  const Json& record_;  // Of the run that speaks for the project.
  const Catalog& catalog_;
  WrittenSpec spec_;
  FileSet generated_;
  std::map<std::string, const SetupRun*> first_seen_;
  std::set<std::string> headers_;
  TextTable installed_;
};

}  // namespace

WrittenSpec spec_from_runs(const SetupScript& script, const std::vector<SetupRun>& runs,
                           const SpecChoices& choices, const Catalog& catalog) {
  return SpecWriter(script, runs, catalog).write(choices);
}

bool is_for_cuda_alone(const SetupScript& script, const SetupRun& run) {
  const SourceTree tree(script.root, run.generated);
  bool has_assembly = false;
  for (const Json& module : run.record.at("modules")) {
    Gaps reported_elsewhere;
    std::set<std::string> paths = headers_of(tree, module, reported_elsewhere);
    paths.merge(module.at("src").get<std::set<std::string>>());
    for (const std::string& path : paths) {
      const std::string text = tree.read(path).value_or("");
      if (text.contains("__HIP") || text.contains("ROCM") || text.contains("<hip/")) {
        return false;
      }
      has_assembly |= (text.contains("__device__") || text.contains("__global__")) &&
                      std::ranges::contains(cxx_tokens(text), "asm", &Token::text);
    }
  }
  return has_assembly;
}

}  // namespace kbuild
