#include "commands.hpp"
#include "engine/publish.hpp"
#include "variant/architectures.hpp"
#include "workspace.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  std::string out;
};

// A kernel that lacks `arch` keeps its lowest architecture, as under --gpu-arch.
Variant narrowed_to(Variant variant, const GpuArch& arch) {
  for (Component& kernel : variant.kernels) {
    GpuArchs same = kernel.archs;
    std::erase_if(same, [&](const GpuArch& own) { return own.target() != arch.target(); });
    if (!kernel.archs.empty()) {
      kernel.archs = same.empty() ? GpuArchs{kernel.archs.front()} : same;
    }
  }
  return variant;
}

int generate(const Context& context, const Arguments& arguments) {
  Workspace workspace = open_project(context, arguments.project);
  resolve_toolchains(workspace, arguments.project);
  generate_projects(context, workspace, arguments.project);

  const fs::path out = fs::path(arguments.out).lexically_normal();
  std::map<std::string, FileSet> folders;
  Json projects = Json::array();
  std::string text;
  for (const Job& job : workspace.jobs) {
    if (!job.variant.is_compiled()) {
      context.host.reporter.notice(job.variant.name + " is Python alone, and has no CMake project");
      continue;
    }
    const auto add = [&](const std::string& arch, const CMakeProject& cmake) {
      // Build tools read a colon in a path as a separator.
      const std::string name = replace_all(arch, ":", "_");
      const fs::path path = out / job.variant.name / name;
      add_under(folders[job.variant.name], name, cmake.all_files());
      projects.push_back({{"variant", job.variant.name}, {"arch", arch}, {"path", fs::absolute(path)}});
      text += path.string() + '\n';
    };
    add("all", job.cmake);
    for (const GpuArch& arch : archs_of(job.variant.kernels)) {
      add(arch.target(), generate_project(workspace.project, narrowed_to(job.variant, arch),
                                          job.toolchain, arguments.project.debug));
    }
  }
  publish(out, folders);
  context.print({{"projects", projects}}, text);
  return 0;
}

}  // namespace

void add_generate(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("generate", "Write the CMake projects, per variant and per GPU architecture");
  arguments->project.add_selection(command);
  arguments->project.add_compile_options(command);
  command.required("-o,--out", "FOLDER", arguments->out, "Where the projects go");
  command.json_flag();
  command.on_run([arguments](Context& context) { return generate(context, *arguments); });
}

}  // namespace kbuild
