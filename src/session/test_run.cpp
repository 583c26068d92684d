#include "session/test_run.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/built_tree.hpp"
#include "release/staleness.hpp"
#include "session/build.hpp"
#include "session/dev_request.hpp"
#include "support/mounts.hpp"
#include "support/resources.hpp"
#include "testing/python_environment.hpp"
#include "testing/sanitizer.hpp"
#include "tree/library_depends.hpp"
#include "tree/metadata.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

constexpr const char* capture_plugin = "kbuild_graph_capture";
constexpr const char* opcheck_plugin = "kbuild_opcheck";
constexpr const char* sanitize_plugin = "kbuild_sanitize";
constexpr const char* plugins_library = "kbuild_operator_calls";

// The project's own folder has the packages too, without their modules, and is often first on the
// path. So the start-up script puts the variant before all else.
void link_extension(const fs::path& built, const fs::path& links) {
  for (const fs::path& entry : folder_entries(fs::absolute(built))) {
    fs::create_symlink(entry, links / entry.filename());
  }
  write_file(links / "sitecustomize.py", resource("templates/python/prefer_variant.py"));
}

void link_kernel(const fs::path& built, const fs::path& package) {
  const FileSet added = importable({}, read_metadata(built));
  if (added.empty()) {
    fs::create_symlink(fs::absolute(built), package);
  } else {
    write_files(added, package);
    for (const fs::path& entry : folder_entries(fs::absolute(built))) {
      fs::create_symlink(entry, package / entry.filename());
    }
  }
}

// Tests reach the kernel by its repository's name, or by importing its module.
Environment environment_for(const Host& host, const OpenProject& open, const fs::path& built,
                            const fs::path& python, const fs::path& links) {
  const Spec& spec = open.project.spec;
  if (open.selected.variants.front().is_compiled()) {
    require_exec_mount(built, "the variant", "give --out a folder");
  }
  // Both variables are lists split at ':', which the project's path may hold.
  const fs::path package = links / spec.module;
  if (spec.is_extension()) {
    link_extension(built, links);
  } else {
    link_kernel(built, package);
  }
  Environment environment = host.environment;
  const auto prepend = [&](const std::string& name, const std::string& value) {
    const auto old = variable(environment, name);
    environment[name] = old ? value + ":" + *old : value;
  };
  if (!python.empty()) {
    prepend("PATH", python.parent_path());
  }
  prepend("PYTHONPATH", links);
  if (spec.hub_repo_id) {
    prepend("LOCAL_KERNELS", fmt::format("{}={}", *spec.hub_repo_id, package.string()));
  }
  for (const char* module : {capture_plugin, opcheck_plugin, sanitize_plugin, plugins_library}) {
    const std::string file = fmt::format("{}.py", module);
    write_file(links / file, resource("templates/python/" + file));
  }
  environment["KBUILD_VARIANT"] = fs::canonical(built);
  environment["KBUILD_OPS_ID"] = read_metadata(built).at("id");
  environment["PYTHONDONTWRITEBYTECODE"] = "1";
  if (open.selected.variants.front().backend == Backend::cpu) {
    for (const DeviceTraits& device : all_devices()) {
      environment[device.visible_devices_variable] = "";
    }
  }
  return environment;
}

// Said before anything is built.
void require_sanitizable_here(const Variant& variant, const TestChecks& checks) {
  if (variant.target.is_cross()) {
    throw Error(fmt::format("no sanitizer runs under qemu, which {} needs", variant.name),
                {.hint = "leave out --sanitize, or test this machine's variant with it"});
  }
  sanitizer_for(variant);
  if (variant.backend == Backend::cpu) {
    if (!variant.is_compiled()) {
      throw Error(fmt::format("{} has no compiled code to sanitize", variant.name),
                  {.hint = "leave out --sanitize, or choose a GPU's variant with --backend"});
    }
    if (!checks.sanitizer_tool.empty()) {
      throw UsageError(fmt::format("--sanitizer-tool is for CUDA, and not for {}", variant.name),
                       {.hint = "leave it out to run under ASan and UBSan"});
    }
  } else if (local_backend() != variant.backend) {
    throw Error(
        fmt::format("--sanitize needs a GPU for {}, and this machine has none", variant.name),
        {.hint = "run `kbuild build --sanitize` here, copy the project to a machine that "
                 "has one, and run `kbuild test --current-env --sanitize` there"});
  }
}

void require_built(const fs::path& built, const Variant& variant, bool sanitize) {
  const std::string build =
      fmt::format("kbuild build --variant {}{}", variant.name, sanitize ? " --sanitize" : "");
  if (!fs::exists(built / metadata_file)) {
    throw Error(fmt::format("{} has not been built", built.string()),
                {.hint = fmt::format("run `{}` first", build)});
  }
  const bool is_sanitized = value_at(read_metadata(built), sanitize_field) == true;
  if (sanitize && !is_sanitized) {
    throw Error(fmt::format("{} was built without --sanitize", built.string()),
                {.hint = fmt::format("run `{}` first", build)});
  }
  if (!sanitize && is_sanitized && variant.backend == Backend::cpu && variant.is_compiled()) {
    throw Error(fmt::format("{} loads only under `kbuild test --sanitize`", built.string()),
                {.hint = fmt::format("use that, or run `{}` first", build)});
  }
}

// `argv` starts with a program on PATH, or with an empty word for the environment's Python.
int run_with_variant(const Host& host, TestRequest request, Strings argv,
                     const TestChecks& checks = {}) {
  ProjectRequest& project = request.build.project;
  project.untracked = Untracked::take;
  project.selection.quick = true;
  if (request.current_env && project.for_python.empty()) {
    project.for_python = "python3";
  }
  OpenProject open = open_project(host, project);
  keep_most_runnable(open.selected, project.options.dev ? project.selection.archs : GpuArchs{});
  const Variant& variant = open.selected.variants.front();
  const fs::path built = request.build.out_folder() / variant.name;
  const bool sanitize = project.options.sanitize;
  if (sanitize) {
    require_sanitizable_here(variant, checks);
  }
  if (variant.target.is_cross() && variant.backend != Backend::cpu) {
    throw Error(fmt::format("{} cannot be tested here: qemu has no GPU", variant.name),
                {.hint = "`kbuild build` and `kbuild check --load` take it; run its tests with "
                         "pytest on a machine of that platform"});
  }
  if (!request.current_env && !build_variants(host, open, request.build).succeeded) {
    return 1;
  }
  require_built(built, variant, sanitize);
  if (request.current_env) {
    report_findings(check_staleness(project.folder, {built}), host.reporter);
  }

  for (const auto& [soname, wheel] : library_depends(variant.name, read_variant_folder(built))) {
    append_missing(open.project.settings.test_depends, {wheel});
  }
  const fs::path python =
      project.for_python.empty()
          ? test_environment(host, open.project, variant, open.catalog, project.offline)
          : find_python(host, project.for_python);
  if (argv.front().empty()) {
    argv.front() = python;
  } else {
    argv.insert(argv.begin(), "/usr/bin/env");
  }
  const TempDir links = host.store.scratch();
  host.reporter.notice("testing " + built.string());
  const Command process{.argv = argv,
                        .environment = environment_for(host, open, built, python, links.path()),
                        .interactive = true};
  const fs::path out = fs::absolute(request.build.out_folder());
  fs::current_path(open.project.root);
  if (sanitize) {
    return run_sanitized(
        host, process,
        {.project = open.project, .variant = variant, .out = out, .tool = checks.sanitizer_tool});
  }
  return run_process(process, host.stop).status;
}

void require_compatible(const TestChecks& checks, bool sanitize) {
  if (const Strings tools{"memcheck", "racecheck", "initcheck", "synccheck"};
      !checks.sanitizer_tool.empty() && !contains(tools, checks.sanitizer_tool)) {
    throw UsageError(fmt::format("unknown sanitizer tool '{}'", checks.sanitizer_tool),
                     {.hint = suggest(checks.sanitizer_tool, tools)});
  }
  if (!checks.sanitizer_tool.empty() && !sanitize) {
    throw UsageError("--sanitizer-tool needs --sanitize", {.hint = "pass both"});
  }
  if (checks.graph_capture && sanitize) {
    throw UsageError("--graph-capture needs Torch's caching allocator, which --sanitize turns off",
                     {.hint = "run them one after the other"});
  }
}

}  // namespace

Environment environment_with_variant(const Host& host, const OpenProject& open,
                                     const fs::path& built, const fs::path& links) {
  return environment_for(host, open, built, {}, links);
}

bool run_pytest(const Host& host, const TestRequest& request, const Strings& arguments,
                const TestChecks& checks) {
  const bool sanitize = request.build.project.options.sanitize;
  require_compatible(checks, sanitize);
  // Said before Torch is installed. With the user's own Torch, the plugin asks that.
  if (checks.graph_capture && !request.current_env && request.build.project.for_python.empty() &&
      local_backend() == Backend::cpu) {
    throw Error("--graph-capture needs a GPU, and this machine has none",
                {.hint = "build here, then run this with --current-env on a machine that has one"});
  }
  const fs::path& folder = request.build.project.folder;
  const bool has_only_test_folder =
      fs::is_directory(folder / "test") && !fs::exists(folder / "tests");
  Strings argv{"",       "-m",
               "pytest", "-ra",
               "-p",     "no:cacheprovider",
               "-o",     has_only_test_folder ? "testpaths=test" : "testpaths=tests"};
  append(argv, checks.graph_capture ? Strings{"-p", capture_plugin} : Strings{});
  append(argv, checks.opcheck ? Strings{"-p", opcheck_plugin} : Strings{});
  // pytest's handler of crashes would give ASan's a stack too small for its report.
  append(argv, sanitize ? Strings{"-p", sanitize_plugin, "-p", "no:faulthandler"} : Strings{});
  append(argv, arguments);
  return run_with_variant(host, request, argv, checks) == 0;
}

int run_in_test_environment(const Host& host, const TestRequest& request, const Strings& command) {
  return run_with_variant(host, request, command);
}

}  // namespace kbuild
