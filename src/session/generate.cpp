#include "session/generate.hpp"

#include <fmt/format.h>

#include "compile/compile_database.hpp"
#include "session/output_file.hpp"
#include "session/planning.hpp"
#include "tree/metadata.hpp"
#include "tree/recorded_folder.hpp"
#include "variant/architectures.hpp"

namespace kbuild {
namespace {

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
  add_under(files, "src", cmake.link.inputs);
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

}  // namespace

GenerateOutcome write_projects(const Host& host, ProjectRequest request, const fs::path& out,
                               bool with_compile_commands) {
  request.selection.quick |= with_compile_commands;
  const PlannedBuild planned = plan_build(host, request);
  const Phase phase(host.reporter, "writing the CMake projects");
  const fs::path folder = (out.empty() ? request.folder / ".kbuild/cmake" : out).lexically_normal();
  GenerateOutcome outcome;
  for (const Job& job : planned.jobs) {
    if (!job.variant.is_compiled()) {
      host.reporter.notice(job.variant.name + " is Python alone, and has no CMake project");
      continue;
    }
    const auto add = [&](const std::string& arch, const CMakeProject& cmake) {
      // Build tools read a colon in a path as a separator.
      fs::path path = folder / job.variant.name / replace_all(arch, ":", "_");
      if (!job.variant.module.empty()) {
        path /= job.variant.module;
      }
      require_inside_project(
          fs::weakly_canonical(fs::absolute(out.empty() ? planned.project.root : folder)),
          fs::absolute(path));
      write_project(cmake, path, host.reporter);
      outcome.projects.push_back({.variant = job.variant.name, .arch = arch, .folder = path});
    };
    add("all", job.cmake);
    for (const GpuArch& arch : archs_of(job.variant.kernels)) {
      add(arch.target(), generate_identified(planned.project, narrowed_to(job.variant, arch),
                                             job.toolchain, identity_of(host, request)));
    }
  }
  if (with_compile_commands) {
    fetch_toolchains(host, planned, request);
    outcome.compile_commands =
        ((out.empty() ? request.folder : out) / "compile_commands.json").lexically_normal();
    // Another tool's database names no compiler from a layer.
    const OutputFile database(host, outcome.compile_commands, [](std::string_view text) {
      return text == "[]\n" || (text.starts_with('[') && text.contains("/v1/layers/"));
    });
    database.write(to_text(compile_database(host, planned.project, planned.jobs, folder)));
  }
  return outcome;
}

}  // namespace kbuild
