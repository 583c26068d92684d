#include "audit.hpp"

#include "audit/capture_lint.hpp"
#include "audit/python_checks.hpp"

namespace kbuild {

Findings audit_sources(const Context& context, const Workspace& workspace) {
  const Project& project = workspace.project;
  Findings findings = check_capture(project);
  if (!project.package.empty()) {
    Executor executor(context.host, context.cache, true);
    append(findings, check_python(executor, workspace.python, package_of(project)));
  }
  return without_ignored(std::move(findings), project.settings.ignored_checks);
}

LayerFolders folders_of(const Toolchain& toolchain, const Store& store) {
  LayerFolders folders;
  for (const LayerPtr& layer : toolchain.layers) {
    if (store.has_layer(layer->digest)) {
      folders[layer->recipe.mount] = store.layer_root(layer->digest);
    }
  }
  return folders;
}

}  // namespace kbuild
