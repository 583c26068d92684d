#include "testing/load_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "audit/built_tree.hpp"
#include "audit/variant_audit.hpp"
#include "support/mounts.hpp"
#include "support/resources.hpp"
#include "testing/python_environment.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

using Kind = VariantName::Kind;

Findings not_loaded(const fs::path& folder, const std::string& reason) {
  return {{.check = "load",
           .severity = Severity::note,
           .message = "was not loaded: " + reason,
           .folder = folder}};
}

Framework framework_in(const VariantName& name) {
  if (name.platform.empty()) {
    return name.framework == "mlx" ? Framework::mlx_noarch : Framework::torch_noarch;
  }
  // An SDK, like a TVM-FFI module, loads beside any Torch.
  return name.framework == "torch" ? Framework::torch : Framework::tvm_ffi;
}

// As much of a variant as decides which Torch loads it.
Variant variant_of(const VariantName& name) {
  Variant variant{.backend = backend_name.parse(name.backend).value_or(Backend::cpu),
                  .framework = framework_in(name),
                  .stable_abi = name.kind == Kind::stable_abi ? name.version : std::nullopt};
  variant.target.machine = name.platform.empty() ? &build_machine : find_machine(name.platform);
  variant.target.python = name.is_extension ? std::optional(name.python) : std::nullopt;
  variant.target.release.version = name.version.value_or(Version(0, 0));
  variant.target.compute.version = name.toolkit.value_or(Version(0, 0));
  return variant;
}

// The row that it was built with, or else the newest that would load it.
const Target* catalog_row(const Variant& variant, const std::string& recorded,
                          const Catalog& catalog) {
  const Target* newest = nullptr;
  for (const Target& row : catalog.targets) {
    if (row.name() == recorded) {
      return &row;
    }
    const Runtime runtime{.torch = row.release.version,
                          .backend = row.compute.backend,
                          .sdk = row.compute.version,
                          .python = variant.target.python.value_or(usual_python()),
                          .machine = row.machine};
    if (row.release.framework == Framework::torch && row.compute.backend == variant.backend &&
        row.compute.version == variant.target.compute.version && runtime.can_load(variant) &&
        (newest == nullptr || newest->release.version < row.release.version)) {
      newest = &row;
    }
  }
  return newest;
}

// What test_environment reads of a project.
Project project_like(const Variant& variant, const Json& metadata) {
  Project project;
  project.spec.framework = variant.framework;
  for (const Json& entry : metadata.at("python-depends")) {
    // Anything but a name could be an option to pip.
    if (entry.is_string() && match(entry.get<std::string>(), "[a-z][-a-z0-9]*")) {
      project.spec.depends.python.push_back(entry);
    }
  }
  return project;
}

// A GPU machine often has a Torch but no network.
fs::path installed_or_own_python(const Host& host, const Variant& variant, const fs::path& folder,
                                 const LoadOptions& options) {
  try {
    return test_environment(host,
                            options.project != nullptr
                                ? *options.project
                                : project_like(variant, read_metadata(folder)),
                            variant, options.catalog, options.offline);
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    const auto own = find_on_path(host.environment, "python3");
    const char* probe =
        "from importlib.util import find_spec as f; assert f('torch') and f('kernels')";
    if (!own || variant.target.is_cross() ||
        !run_process({.argv = {*own, "-c", probe}, .environment = host.environment}, host.stop)
             .succeeded()) {
      throw Error(error.what(),
                  {.detail = error.parts().detail,
                   .hint = "name a Python that has Torch and kernels with --for-python"});
    }
    host.reporter.notice(fmt::format("loading with {}: {}", own->string(), error.what()));
    return *own;
  }
}

// A library that aborts prints its reason before a stack trace.
std::string reason_in(const ProcessResult& result) {
  const Strings lines = split(result.output, "\n");
  const auto thrown =
      std::ranges::find_if(lines, [](const auto& line) { return line.contains("what():"); });
  if (thrown != lines.end()) {
    return std::string(trim(replace_all(*thrown, "what():", "")));
  }
  if (result.status > 128) {
    return fmt::format("Python died of signal {}", result.status - 128);
  }
  return lines.empty() ? fmt::format("status {}", result.status) : lines.back();
}

Findings load_with(const Host& host, const fs::path& python, const fs::path& folder) {
  const auto modules = extension_modules(read_metadata(folder));
  Strings argv{python, "-B", "-c",
               std::string(resource(modules.empty() ? "templates/python/load_variant.py"
                                                    : "templates/python/load_modules.py"))};
  for (const auto& [name, path] : modules) {
    append(argv, {name, fs::absolute(folder / path)});
  }
  append(argv, modules.empty() ? Strings{fs::absolute(folder)} : Strings{});
  const ProcessResult result =
      run_process({.argv = argv, .environment = host.environment}, host.stop);
  if (result.succeeded()) {
    host.reporter.notice("loaded " + folder.string());
    return {};
  }
  if (result.output.contains("failed to map segment")) {
    require_exec_mount(folder, "the variant", "copy it to a folder");
  }
  for (const DeviceTraits& device : all_devices()) {
    if (!device.driver_library.empty() && local_backend() != device.backend &&
        result.output.contains(device.driver_library + ": cannot open")) {
      return not_loaded(folder, "it calls " + device.title + "'s driver, which this machine lacks");
    }
  }
  return {{.check = "load", .message = "does not load: " + reason_in(result), .folder = folder}};
}

}  // namespace

Findings check_load(const Host& host, const fs::path& folder, const FileSet& files,
                    const LoadOptions& options) {
  const VariantName name =
      VariantName::parse(variant_name_of(folder, files)).value_or(VariantName{});
  if (name.kind == Kind::library) {
    return not_loaded(folder, "the client does not load plain libraries");
  }
  if (!name.platform.empty() && find_machine(name.platform) == nullptr) {
    return not_loaded(folder, "it is for " + name.platform);
  }
  Variant variant = variant_of(name);
  fs::path python = options.python;
  if (python.empty()) {
    if (variant.is_compiled()) {
      const Target* row = catalog_row(variant, read_provenance(files).value_or(Provenance{}).target,
                                      options.catalog);
      if (row == nullptr) {
        return not_loaded(folder, "the catalog has no Torch for it; name one with --for-python");
      }
      const auto own_python = variant.target.python;
      variant.target = *row;
      variant.target.python = own_python;
    }
    if (const Runtime runtime = installable_runtime(variant, options.catalog);
        !runtime.can_load(variant)) {
      return not_loaded(folder, "the Torch that can be installed here is " + runtime.describe());
    }
    python = installed_or_own_python(host, variant, folder, options);
  }
  if (const Runtime runtime = inspect_python(host, python); !runtime.can_load(variant)) {
    return not_loaded(folder,
                      fmt::format("{} has {}{}", python.string(), runtime.describe(),
                                  name.is_extension ? " on Python " + runtime.python.text() : ""));
  }
  return load_with(host, python, folder);
}

}  // namespace kbuild
