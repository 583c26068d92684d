#include "toolchain/start_check.hpp"

#include <fmt/format.h>

#include "toolchain/fetch.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {
namespace {

ProcessResult start(const Host& host, const Strings& layers, const Mount& sdk,
                    const std::string& program) {
  Toolchain toolchain;
  LayerResolver resolver;
  for (const std::string& name : layers) {
    toolchain.layers.push_back(resolver.resolve(name));
  }
  fetch_layers(host, toolchain.layers, false);
  const TempDir scratch = host.store.scratch();
  Container container = toolchain.container(host.store);
  append(container.mounts, {sdk, {.host = scratch.path(), .inside = "/tmp", .writable = true}});
  container.working_folder = "/tmp";
  // Through env, so that every runner reports a failed start alike.
  container.argv = {"/bin/env", sdk.inside + "/" + program, "--version"};
  return host.runner.run(container, host.stop, {});
}

std::optional<std::string> missing_library(const ProcessResult& result) {
  const auto found =
      match(result.output, ".*error while loading shared libraries: ([^:]+): cannot open.*");
  return found ? std::optional(found->front()) : std::nullopt;
}

void require_started(const ProcessResult& result, const std::string& program,
                     const InstalledSdk& sdk) {
  if (const auto library = missing_library(result)) {
    throw Error(
        fmt::format("{} needs {}, which neither this SDK nor the sandbox has", program, *library),
        {.hint = sdk.missing_library_advice});
  }
  // Not every program knows --version. One that says so has started.
  if (result.status >= 126 && result.status != 255) {
    throw Error(fmt::format("{} does not start in the sandbox", program),
                {.detail = result.output});
  }
  if (result.output.contains("' not found (required by")) {
    throw Error(
        fmt::format("{} needs a newer system library than the sandbox has", program),
        {.detail = result.output,
         .hint = "the sandbox has glibc 2.28, so import the SDK's build for RHEL 8 or manylinux"});
  }
}

}  // namespace

Strings check_programs_start(const Host& host, const InstalledSdk& installed,
                             const fs::path& tree) {
  const Mount sdk{
      .host = tree,
      .inside = fmt::format("{}/{}", toolchain_root, backend_name(installed.facts.backend)),
      .is_pinned = true};
  Strings layers{"base"};
  for (const std::string& program : installed.programs) {
    if (!fs::exists(tree / program)) {
      throw Error(fmt::format("this SDK lacks {}", program),
                  {.hint = "install the SDK's compiler and development files too"});
    }
    ProcessResult result = start(host, layers, sdk, program);
    if (missing_library(result) == "libxml2.so.2") {
      layers.emplace_back("libxml2");
      result = start(host, layers, sdk, program);
    }
    require_started(result, program, installed);
  }
  return {layers.begin() + 1, layers.end()};
}

}  // namespace kbuild
