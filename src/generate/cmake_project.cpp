#include "generate/cmake_project.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "generate/framework.hpp"
#include "generate/quoting.hpp"
#include "generate/render.hpp"
#include "spec/flags.hpp"
#include "support/archive_writer.hpp"
#include "support/include_graph.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

// Raise the number when kbuild's code, rather than a template, changes the bytes that it builds.
constexpr std::string_view ops_id_scheme = "ops id 3";

Strings sources_among(const CompileGroup& group, const std::set<std::string>& paths) {
  Strings sources = group.sources;
  std::erase_if(sources, [&](const std::string& path) { return !paths.contains(path); });
  return sources;
}

Json describe_groups(const CMakeProject& cmake, const Variant& variant,
                     const Toolchain& toolchain) {
  Json groups = Json::array();
  for (const CompileGroup& group : cmake.groups) {
    groups.push_back(
        {{"name", group.name},
         {"components", group.components},
         {"language", language_name(group.language)},
         {"root", group.in_hipified_tree ? "${HIPIFIED}" : "${SOURCES}"},
         {"sources", group.sources},
         {"includes", group.includes},
         {"library_includes",
          group.cutlass.empty() ? Strings{} : toolchain.includes_of(group.cutlass)},
         {"flags", group.flags},
         {"tables_differ_in_cpu", !group.cpu_flags_by_table.empty()},
         {"uses_python", group.uses_python},
         {"relocatable", group.relocatable},
         {"architectures", join(rules_for(variant.backend).cmake_architectures(group.archs), ";")},
         {"id_users", sources_among(group, cmake.id_users.compiled_in)},
         {"linked_id_users", sources_among(group, cmake.id_users.linked)}});
  }
  return groups;
}

// Empty if nothing needs a device link.
Strings device_link_flags(const CMakeProject& cmake, const Variant& variant) {
  GpuArchs archs;
  Strings flags;
  for (const CompileGroup& group : cmake.groups) {
    if (group.relocatable) {
      append(archs, group.archs);
      append(flags, group.flags);
    }
  }
  flags = rules_for(variant.backend).device_link_flags(normalized(archs), flags);
  if (const auto odd = std::ranges::find_if_not(flags, cmake_can_name); odd != flags.end()) {
    throw Error(fmt::format("CMake cannot pass '{}' to the device link", *odd),
                {.hint = "write it without ';', '|', '\\', '$(', '$<' or an unmatched bracket"});
  }
  return flags;
}

std::string torch_target_version(const Variant& variant) {
  if (!variant.stable_abi) {
    return {};
  }
  return fmt::format("{:#x}", variant.stable_abi->major() << 56U | variant.stable_abi->minor()
                                                                       << 48U);
}

void add_module(FileSet& files, const std::string& name) {
  files.emplace("cmake/" + name, Blob(std::string(resource("templates/cmake/" + name))));
}

void add_hipify_step(CMakeProject& cmake) {
  const Json plan{{"files", keys_of(cmake.sources)},
                  {"converted", cmake.hipify.converted},
                  {"tried_as_written", cmake.hipify.tried_as_written}};
  cmake.build_files.emplace("cmake/hipify.json", Blob(to_text(plan)));
  add_module(cmake.build_files, "hipify_sources.py");
  add_module(cmake.build_files, "as_written.py");
}

// Empty if all of the host's code is for the baseline CPU.
Json describe_instruction_sets(const CMakeProject& cmake, const Component& binding) {
  Json sets = Json::array();
  bool has_wider = false;
  for (const CompileGroup& group : cmake.groups) {
    const std::vector<Strings> flags = group.cpu_flags_by_table.empty()
                                           ? std::vector<Strings>{machine_flags(group.flags)}
                                           : group.cpu_flags_by_table;
    has_wider |= group.sets_target || flags != std::vector<Strings>{Strings{}};
    // HIP's device link joins the host's code too.
    const bool is_joined = group.relocatable && group.language == Language::hip;
    sets.push_back({{"name", group.name},
                    {"objects", is_joined ? std::string(device_link_object)
                                          : fmt::format("CMakeFiles/{}.dir/", group.name)},
                    {"tables", group.components},
                    {"flags", flags},
                    {"pragma", group.sets_target},
                    {"is_binding", group.components == Strings{binding.name}}});
  }
  return has_wider ? sets : Json::array();
}

void add_link_step(const Project& project, const std::string& soname, CMakeProject& cmake) {
  const Json sets = describe_instruction_sets(cmake, project.spec.binding);
  for (const char* name :
       {"link_objects.py", "link_inputs.py", "shared_state.py", "header_state.py"}) {
    add_module(cmake.build_files, name);
  }
  if (!soname.empty()) {
    Strings lines{soname};
    append(lines, keys_of(cmake.link.inputs));
    add_module(cmake.build_files, "library_exports.py");
    cmake.build_files.emplace("cmake/library_exports.txt", Blob(join(lines, "\n")));
  }
  if (!sets.empty()) {
    add_module(cmake.build_files, "instruction_sets.py");
    add_module(cmake.build_files, "load_time_code.py");
    cmake.build_files.emplace("cmake/instruction_sets.json", Blob(to_text(sets)));
  }
}

void add_build_files(const Project& project, const Variant& variant, const Toolchain& toolchain,
                     const GenerateOptions& options, CMakeProject& cmake) {
  Strings languages{"CXX"};
  Strings hipified_sources;
  for (const CompileGroup& group : cmake.groups) {
    append_missing(languages, {language_name(group.language)});
    if (group.in_hipified_tree) {
      append(hipified_sources, group.sources);
    }
  }
  cmake.hipify = plan_hipify(cmake.groups, *cmake.includes);
  const Strings link_flags = device_link_flags(cmake, variant);
  const Version& sdk = variant.target.compute.version;
  const std::string soname = variant.framework == Framework::library
                                 ? library_rules().library_name(project, variant, {})
                                 : "";
  const bool has_lines = options.lineinfo || options.sanitize;
  // NVIDIA's sanitizer instruments the code as it runs.
  const bool is_instrumented = options.sanitize && variant.backend == Backend::cpu;
  const Json data{{"name", project.spec.module},
                  {"variant", variant.name},
                  {"backend", backend_name(variant.backend)},
                  {"framework", framework_name(variant.framework)},
                  {"build_type", options.debug ? "Debug" : "Release"},
                  {"lineinfo", has_lines},
                  {"sanitize", is_instrumented},
                  {"languages", join(languages, " ")},
                  {"cxx_standard", variant.target.release.cxx_standard},
                  {"sdk_version", sdk.text()},
                  {"torch_target_version", torch_target_version(variant)},
                  {"soname", soname},
                  {"library_includes", toolchain.library_includes()},
                  {"default_include", variant.module.empty() ? default_include : ""},
                  {"module_name", variant.module.substr(variant.module.rfind('.') + 1)},
                  {"torch_version", variant.target.release.version.text()},
                  {"has_link_flags", !cmake.link.flags.empty()},
                  {"libraries", cmake.link.libraries},
                  {"hipified_sources", hipified_sources},
                  {"device_link_flags", link_flags},
                  {"links_id", !cmake.id_users.linked.empty()},
                  {"groups", describe_groups(cmake, variant, toolchain)}};
  cmake.build_files.emplace("CMakeLists.txt", Blob(render("cmake/CMakeLists.txt.in", data)));
  add_module(cmake.build_files, "toolchain.cmake");
  add_module(cmake.build_files, "manylinux.cmake");
  add_module(cmake.build_files, backend_name(variant.backend) + ".cmake");
  add_module(cmake.build_files, framework_name(variant.framework) + ".cmake");
  if (variant.backend != Backend::cpu) {
    add_module(cmake.build_files, "link.py");
    cmake.build_files.emplace("cmake/vendors.toml",
                              Blob(std::string(resource("catalog/abi/vendors.toml"))));
  }
  for (const std::string& name : rules_for(variant.backend).cmake_modules()) {
    add_module(cmake.build_files, name);
  }
  if (is_instrumented) {
    add_module(cmake.build_files, "sanitize.cmake");
  }
  if (has_lines) {
    add_module(cmake.build_files, "lineinfo.cmake");
    add_module(cmake.build_files, "relative_ptx.py");
  }
  if (!cmake.link.flags.empty()) {
    cmake.build_files.emplace("cmake/link_flags.txt", Blob(response_file_of(cmake.link.flags)));
  }
  add_link_step(project, soname, cmake);
  if (!hipified_sources.empty()) {
    add_hipify_step(cmake);
  }
}

void hash_dependencies(KeyHasher& key, const RuntimeDependencies& depends) {
  key.add_all("python", depends.python);
  for (const auto& [repo_id, pin] : depends.kernels) {
    key.add("kernel", repo_id);
    std::visit([&](const auto& value) { key.add("pin", fmt::format("{}", value)); }, pin);
  }
}

// The client refuses two builds that share an id and differ in their digest. So the id covers all
// that reaches a file under the digest, which neither the commit nor the clock does.
std::string hash_inputs(const Project& project, const Variant& variant, const Toolchain& toolchain,
                        const CMakeProject& cmake, const GenerateOptions& options) {
  const Spec& spec = project.spec;
  KeyHasher key(ops_id_scheme);
  key.add("recorded", options.recorded);
  key.add("variant", variant.name).add("toolchain", toolchain.digest());
  key.add("name", spec.name).add("version", std::to_string(spec.version));
  key.add("license", spec.license).add("layout", layout_name(spec.layout));
  hash_dependencies(key, spec.depends);
  if (const auto own = spec.backend_depends.find(variant.backend);
      own != spec.backend_depends.end()) {
    hash_dependencies(key, own->second);
  }
  hash_files(key, cmake.build_files);
  hash_files(key, cmake.sources);
  hash_files(key, cmake.generated);
  const FileSet package = rules_for(variant.framework).package_files(project, "_");
  hash_files(key, package);
  if (spec.layout == BuildLayout::zip) {
    // The archive also holds the files' modes.
    key.add("archive", Digest::of(stored_zip(package)));
  }
  return key.finish().hex().substr(0, id_digits);
}

bool has_several_modules(const Variant& variant) {
  return std::ranges::any_of(
      variant.kernels, [&](const Component& table) { return table.module != variant.module; });
}

// The modules share inline state under names that end in this. So it is the same for them all, and
// another for any build whose code may differ.
std::string hash_all_modules(const Project& project, const Variant& variant,
                             const Toolchain& toolchain, const GenerateOptions& options) {
  KeyHasher key("modules' state 1");
  key.add("name", project.spec.name).add("toolchain", toolchain.digest());
  key.add("options", fmt::format("{} {} {} {}", options.debug, options.lineinfo, options.sanitize,
                                 options.dev));
  hash_files(key, project.sources);
  for (const Component& table : variant.kernels) {
    key.add("module", table.module).add("hipify", table.hipify ? "yes" : "no");
    key.add_all("archs", texts_of(table.archs));
    for (const auto* list : {&table.sources, &table.includes, &table.c_flags, &table.cxx_flags,
                             &table.gpu_flags, &table.link_flags}) {
      key.add_all("entries", texts_of(*list));
    }
    for (const Entry& library : table.libraries) {
      key.add("library", project.other_files.at(library.text).digest());
    }
  }
  return key.finish().hex().substr(0, id_digits);
}

}  // namespace

CMakeProject generate_project(const Project& project, const Variant& variant,
                              const Toolchain& toolchain, const GenerateOptions& options) {
  const FrameworkRules& framework = rules_for(variant.framework);
  CMakeProject cmake;
  if (variant.is_compiled()) {
    cmake.sources = project.sources;
    cmake.sources.merge(framework.provided_sources());
    cmake.includes = std::make_shared<const IncludeGraph>(cmake.sources, project.includes.get());
    cmake.groups = plan_compile_groups(project, variant);
    cmake.id_users = find_id_users(cmake.groups, *cmake.includes, framework);
    cmake.link = plan_module_link(project, variant);
    add_build_files(project, variant, toolchain, options, cmake);
    if (has_several_modules(variant)) {
      cmake.generated.emplace("state_suffix.txt",
                              Blob(hash_all_modules(project, variant, toolchain, options)));
    }
  }
  std::string suffix = options.unique_id;
  if (suffix.empty() || options.dev) {
    suffix += (options.dev ? "dev" : "") + hash_inputs(project, variant, toolchain, cmake, options);
  }
  set_ops_id(project, variant,
             fmt::format("_{}_{}_{}", project.spec.module, backend_name(variant.backend), suffix),
             cmake);
  return cmake;
}

void set_ops_id(const Project& project, const Variant& variant, const std::string& ops_id,
                CMakeProject& cmake) {
  const FrameworkRules& framework = rules_for(variant.framework);
  cmake.ops_id = ops_id;
  cmake.library_name = framework.library_name(project, variant, ops_id);
  cmake.package = framework.package_files(project, ops_id);
  cmake.package.insert(cmake.link.shipped.begin(), cmake.link.shipped.end());
  if (variant.is_compiled()) {
    cmake.generated.insert_or_assign("library_name.txt", Blob(cmake.library_name));
  }
  if (const std::string macro = framework.id_macro(); !macro.empty()) {
    cmake.generated.insert_or_assign("ops_id.h",
                                     Blob(fmt::format("#define {} {}\n", macro, ops_id)));
  }
  if (!cmake.id_users.linked.empty()) {
    cmake.generated.insert_or_assign("ops_id.ld", Blob(id_linker_script(ops_id)));
  }
}

}  // namespace kbuild
