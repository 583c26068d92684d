#include <fmt/format.h>

#include <algorithm>

#include "backend/backend.hpp"
#include "build.hpp"
#include "commands.hpp"
#include "toolchain/fetch.hpp"

namespace kbuild {
namespace {

struct Arguments {
  BuildArguments build;
  Strings command;
};

// Without a choice, a shell is for the first GPU backend.
void keep_one_variant(Plan& plan) {
  std::erase_if(plan.variants, [](const Variant& variant) { return !variant.is_compiled(); });
  if (plan.variants.empty()) {
    throw Error("no selected variant has a toolchain",
                {.hint = "`kbuild list-variants --all` shows the choices for --variant"});
  }
  const auto gpu = std::ranges::find_if(
      plan.variants, [](const Variant& variant) { return variant.backend != Backend::cpu; });
  plan.variants = {gpu != plan.variants.end() ? *gpu : plan.variants.front()};
}

// sed and grep are no input of a build, so the lock does not pin them, and a shell can do without.
std::vector<LayerPtr> shell_tools(const Context& context, bool offline) {
  const LayerPtr tools = LayerResolver().resolve("shell-tools");
  if (offline && !context.host.store.has_layer(tools->digest)) {
    return {};
  }
  fetch_layers(context.host, {tools}, offline);
  return {tools};
}

// In the variables that CMake and Torch's extension builder read.
void name_architectures(const Variant& variant, GpuArchs archs, Environment& environment) {
  std::erase_if(archs, [&](const GpuArch& arch) { return arch.backend() != variant.backend; });
  if (!archs.empty()) {
    const DeviceTraits& device = archs.front().device();
    environment[device.cmake_archs_variable] =
        join(rules_for(variant.backend).cmake_architectures(archs), ";");
    environment[device.torch_archs_variable] = join(texts_of(archs), ";");
  }
}

int shell(const Context& context, const Arguments& arguments) {
  ProjectArguments selection = arguments.build.project;
  selection.quick = true;
  Workspace workspace = open_project(context, selection);
  keep_one_variant(workspace.plan);
  resolve_toolchains(workspace, selection);
  fetch_toolchains(context, workspace, selection);

  const Job& job = workspace.jobs.front();
  const TempDir scratch = context.host.store.scratch();
  Toolchain toolchain = job.toolchain;
  append(toolchain.layers, shell_tools(context, selection.offline));
  Container container = toolchain.container(context.host.store);
  container.mounts.push_back({.host = scratch.path(), .inside = "/tmp", .writable = true});
  container.mounts.push_back({.host = fs::current_path(), .inside = "/work", .writable = true});
  container.working_folder = "/work";
  container.interactive = true;
  container.argv = arguments.command.empty() ? Strings{"bash", "--norc"} : arguments.command;

  Environment& environment = container.environment;
  environment["PATH"] = fmt::format(
      "/bin:{0}/gcc/bin:{0}/cuda/bin:{0}/rocm/llvm/bin:{0}/shell-tools/bin", toolchain_root);
  environment["CC"] = fmt::format("{}-gcc", build_machine.triple);
  environment["CXX"] = fmt::format("{}-g++", build_machine.triple);
  environment["NVCC_PREPEND_FLAGS"] = "-ccbin=" + environment["CXX"];
  name_architectures(job.variant, selection.selection().archs, environment);
  environment["PS1"] = fmt::format(R"([{}] \w\$ )", job.variant.name);
  environment["TERM"] = variable(context.host.environment, "TERM").value_or("dumb");
  context.host.reporter.notice(
      fmt::format("the toolchain of {}, with the current folder at /work", job.variant.name));
  return context.host.runner.run(container, context.host.stop, {}).status;
}

}  // namespace

void add_shell(CommandLine& root) {
  for (const auto& [name, summary] : {std::pair("shell", "Open a shell in a variant's toolchain"),
                                      std::pair("devshell", "kernel-builder's name for shell")}) {
    const auto arguments = std::make_shared<Arguments>();
    CommandLine command = root.subcommand(name, summary);
    arguments->build.project.add_selection(command);
    command.repeated("--gpu-arch", "LIST", arguments->build.project.gpu_archs,
                     "Set CUDAARCHS or HIPARCHS to these GPUs");
    arguments->build.project.add_fetch_options(command);
    arguments->build.add_nix_options(command);
    command.passed_on(arguments->command, "A command after -- is run in place of the shell.");
    command.on_run([arguments](Context& context) { return shell(context, *arguments); });
  }
}

}  // namespace kbuild
