#include <fmt/format.h>

#include "commands.hpp"
#include "compile/compile_database.hpp"
#include "output_file.hpp"
#include "tree/metadata.hpp"
#include "tree/recorded_folder.hpp"
#include "variant/architectures.hpp"
#include "workspace.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  std::string out;
  bool compile_commands = false;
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

// Leaves all else in the folder, such as a build made there by hand.
void write_project(const CMakeProject& cmake, const fs::path& folder, Reporter& reporter) {
  if (fs::exists(folder.parent_path() / metadata_file)) {
    throw Error(fmt::format("{} is a built variant", folder.parent_path().string()),
                {.hint = "give --out a folder of its own"});
  }
  FileSet files = cmake.build_files;
  add_under(files, "generated", cmake.generated);
  add_under(files, "package", cmake.package);
  add_under(files, "src", cmake.sources);
  // Release 0.1.0 kept no record, but this file shows that the folder is for a generated project.
  const RecordedFolder project(folder);
  if (project.written() == WrittenFiles{} && !fs::exists(folder / "generated/library_name.txt")) {
    for (const std::string& path : keys_of(files)) {
      if (fs::exists(fs::symlink_status(folder / path))) {
        throw in_the_way(folder / path);
      }
    }
  }
  project.update(std::move(files), OnConflict::save_aside, reporter);
}

// Beside the projects, or where clangd looks if their place was left to kbuild.
fs::path write_compile_commands(const Context& context, const Workspace& workspace,
                                const Arguments& arguments, const fs::path& projects) {
  fetch_toolchains(context, workspace, arguments.project);
  Executor executor(context.host, context.cache, true);
  const fs::path folder = arguments.out.empty() ? arguments.project.folder : arguments.out;
  fs::path file = (folder / "compile_commands.json").lexically_normal();
  // Another tool's database names no compiler from a layer.
  const OutputFile database(context.host, file, [](std::string_view text) {
    return text == "[]\n" || (text.starts_with('[') && text.contains("/v1/layers/"));
  });
  database.write(to_text(
      compile_database(context.host, executor, workspace.project, workspace.jobs, projects)));
  return file;
}

int generate(const Context& context, Arguments arguments) {
  if (arguments.out.empty() && !arguments.compile_commands) {
    throw UsageError("--out is required", {.hint = "name a folder for the projects"});
  }
  arguments.project.quick |= arguments.compile_commands;
  Workspace workspace = open_project(context, arguments.project);
  resolve_toolchains(workspace, arguments.project);
  generate_projects(context, workspace, arguments.project);

  const fs::path out = (arguments.out.empty() ? fs::path(arguments.project.folder) / ".kbuild/cmake"
                                              : fs::path(arguments.out))
                           .lexically_normal();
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
      const fs::path top =
          fs::weakly_canonical(fs::absolute(arguments.out.empty() ? workspace.project.root : out));
      require_inside_project(top, fs::absolute(path));
      write_project(cmake, path, context.host.reporter);
      projects.push_back(
          {{"variant", job.variant.name}, {"arch", arch}, {"path", fs::absolute(path)}});
      text += path.string() + '\n';
    };
    add("all", job.cmake);
    for (const GpuArch& arch : archs_of(job.variant.kernels)) {
      add(arch.target(), generate_identified(workspace.project, narrowed_to(job.variant, arch),
                                             job.toolchain, arguments.project.identity(context)));
    }
  }
  Json result{{"projects", projects}};
  if (arguments.compile_commands) {
    const fs::path file = write_compile_commands(context, workspace, arguments, out);
    result["compile_commands"] = fs::absolute(file);
    text += file.string() + '\n';
  }
  context.print(result, text);
  return 0;
}

}  // namespace

void add_generate(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("generate", "Write the CMake projects, per variant and per GPU architecture");
  arguments->project.add_selection(command);
  arguments->project.add_compile_options(command);
  arguments->project.add_fetch_options(command);
  command.option("-o,--out", "FOLDER", arguments->out, "Where the projects go");
  command.flag("--compile-commands", arguments->compile_commands,
               "Also write compile_commands.json for clangd: in DIR, or in --out if given");
  command.json_flag();
  command.on_run([arguments](Context& context) { return generate(context, *arguments); });
}

}  // namespace kbuild
