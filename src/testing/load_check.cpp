#include "testing/load_check.hpp"

#include <fmt/format.h>

#include "support/resources.hpp"

namespace kbuild {
namespace {

Findings not_loaded(const fs::path& folder, const std::string& reason) {
  return {{.check = "load",
           .severity = Severity::note,
           .message = "was not loaded: " + reason,
           .folder = folder}};
}

}  // namespace

Findings check_load(const Host& host, const Project& project, const Catalog& catalog,
                    const Variant& variant, const fs::path& folder, fs::path python, bool offline) {
  if (variant.framework == Framework::library) {
    return not_loaded(folder, "the client does not load plain libraries");
  }
  if (python.empty()) {
    if (const Runtime runtime = installable_runtime(variant, catalog); !runtime.can_load(variant)) {
      return not_loaded(folder, "the Torch that can be installed here is " + runtime.describe());
    }
    python = test_environment(host, project, variant, catalog, offline);
  } else if (const Runtime runtime = inspect_python(host, python); !runtime.can_load(variant)) {
    return not_loaded(folder, fmt::format("{} has {}", python.string(), runtime.describe()));
  }
  const ProcessResult result = run_process(
      {.argv = {python, "-B", "-c", std::string(resource("templates/python/load_variant.py")),
                fs::absolute(folder)},
       .environment = host.environment},
      host.stop);
  if (result.succeeded()) {
    host.reporter.notice("loaded " + folder.string());
    return {};
  }
  if (result.output.contains("libcuda.so.1: cannot open") && local_backend() != Backend::cuda) {
    return not_loaded(folder, "it calls CUDA's driver, which this machine lacks");
  }
  const Strings lines = split(result.output, "\n");
  return {{.check = "load",
           .message =
               fmt::format("does not load: {}",
                           lines.empty() ? fmt::format("status {}", result.status) : lines.back()),
           .folder = folder}};
}

}  // namespace kbuild
