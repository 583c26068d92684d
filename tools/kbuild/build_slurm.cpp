#include "compile_phase.hpp"
#include "scale/slurm_shards.hpp"
#include "scale/timings.hpp"

namespace kbuild {
namespace {

constexpr std::size_t default_shards = 16;

// All the options that decide which compiles there are, and their keys.
Strings shard_command(const Context& context, const Workspace& workspace,
                      const BuildArguments& arguments) {
  const SlurmResources resources = arguments.scale.slurm_resources();
  Strings argv{fs::read_symlink("/proc/self/exe"),
               "build",
               "--offline",
               "--runner=" + context.chosen_runner,
               "--remote-cache=" + arguments.scale.cache_location(context.host.environment),
               "--jobs=" + std::to_string(resources.cores),
               "--memory=" + std::to_string(resources.memory / 1'000'000) + "M"};
  const auto add_each = [&](const char* option, const Strings& values) {
    for (const std::string& value : values) {
      append(argv, value.empty() ? Strings{} : Strings{option + value});
    }
  };
  const ProjectArguments& project = arguments.project;
  // A node need not have that interpreter.
  add_each("--variant=", project.for_python.empty()
                             ? project.variants
                             : Strings{workspace.jobs.at(0).variant.target.name()});
  add_each("--backend=", project.backends);
  add_each("--gpu-arch=", project.gpu_archs);
  add_each("--unique-id=", {project.unique_id});
  for (const auto& [flag, is_set] :
       {std::pair("--quick", project.quick), std::pair("--debug", project.debug),
        std::pair("--plain", arguments.plain), std::pair("--keep-temps", project.keep_temps),
        std::pair("--keep-going", arguments.keep_going)}) {
    append(argv, is_set ? Strings{flag} : Strings{});
  }
  return argv;
}

ShardsResult run_missing(const Context& context, const Workspace& workspace,
                         const BuildArguments& arguments, const CompileNames& missing) {
  const ScaleArguments& scale = arguments.scale;
  ShardedBuild build{.project = workspace.project,
                     .lock = format_lock(workspace.used_lock()),
                     .timings = read_timings(scale.timings),
                     .command = shard_command(context, workspace, arguments),
                     .count = std::min(scale.shards > 0 ? scale.shards : default_shards,
                                       highest_array_index(context.host)),
                     .resources = scale.slurm_resources(),
                     .keep_going = arguments.keep_going};
  const std::vector<Share> shares = scale.split(workspace.jobs, build.count);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (std::ranges::any_of(shares[i].compiles,
                            [&](const CompileName& name) { return missing.contains(name); })) {
      build.shards.insert(i + 1);
    }
  }
  return run_shards_on_slurm(context.host, build);
}

}  // namespace

Compiled compile_with_slurm(const Context& context, const Workspace& workspace,
                            const BuildArguments& arguments) {
  const ScaleArguments& scale = arguments.scale;
  // This also sends what only the local cache has, so that no shard compiles it again.
  const Compiled found = compile_workspace(
      context, workspace, arguments, scale.open_cache(context.host).get(), {.look_only = true});
  if (!arguments.keep_going && std::ranges::any_of(found.result.jobs, [](const JobResult& job) {
        return job.failure.has_value();
      })) {
    throw Error("the project cannot be configured, so nothing was submitted");
  }
  Json slurm{{"job", nullptr}, {"compiles_run", 0}, {"lost", 0}};
  if (!found.result.missing.empty()) {
    if (found.remote.unreachable > 0 ||
        (found.remote.failed_uploads > 0 && found.remote.uploads == 0)) {
      throw Error("the remote cache does not work, so shards could not deliver their results",
                  {.hint = "mend it, or build here without --executor slurm"});
    }
    const ShardsResult shards = run_missing(context, workspace, arguments, found.result.missing);
    slurm = {{"job", shards.job}, {"compiles_run", shards.compiles_run}, {"lost", shards.lost}};
    if (!scale.timings_out.empty()) {
      record_timings(scale.timings_out, shards.timings);
    }
  }
  Compiled compiled =
      compile_workspace(context, workspace, arguments, scale.open_cache(context.host).get());
  compiled.counts["slurm"] = slurm;
  return compiled;
}

}  // namespace kbuild
