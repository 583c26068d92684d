#include <fmt/format.h>

#include <iostream>

#include "build_arguments.hpp"
#include "commands.hpp"
#include "compile/diagnostics.hpp"
#include "event_stream.hpp"
#include "python_hints.hpp"
#include "session/inline_build.hpp"
#include "session/pip_build.hpp"
#include "session/python_import.hpp"
#include "signals.hpp"
#include "store/store_place.hpp"
#include "store/write_failure.hpp"

namespace kbuild {
namespace {

Json load_inline(const Host& host, const Json& call, BuildRequest request, EventStream& events) {
  const Json& arguments = call.at("arguments");
  const StagedInline staged = stage_inline(host, arguments, call.at("torch"), request);
  events.blame_lines_in(staged.folder.path() / "");
  const Json& kept = arguments.at("build_directory");
  const std::string sources =
      kept.is_null() ? "BUILD_DIRECTORY" : quote_command({fs::absolute(kept.get<std::string>())});
  events.rewrite_with([places = staged.project.places, root = staged.folder.path(),
                       real = quote_command({fs::canonical(staged.folder.path())}),
                       sources](const std::string& text) {
    const std::string placed = replace_all(places.rewrite(text, root), real, sources);
    return replace_all(
        placed, host_header_advice,
        "an #include finds a header of this machine's only by a relative path, from a folder in "
        "extra_include_paths that has none of the toolkit's, Torch's, Python's or the C library's");
  });
  Json built = build_inline(host, staged, call.at("torch"), request);
  if (!kept.is_null()) {
    fill_build_directory(staged, built, kept.get<std::string>());
  } else if (request.project.options.lineinfo) {
    events.warning("a profiler finds the sources only if you pass build_directory");
  }
  built["reads_files"] = staged.project.reads_files;
  return built;
}

Json answer(const Host& host, const Json& call, BuildRequest request, EventStream& events) {
  const std::string function = call.at("function");
  if (function == "load_inline") {
    return load_inline(host, call, std::move(request), events);
  }
  if (function == "scratch_space") {
    require_exec_store(host.store.root());
    static_cast<void>(host.store.scratch());  // This sweeps what killed processes left.
    const ScratchPlace place = scratch_place(host.store.root());
    return {{"folder", place.folder}, {"lock", place.lock}};
  }
  if (function == "static_dist_info") {
    return static_dist_info(request.project.folder);
  }
  const fs::path out = request.out;
  if (function == "build_sdist") {
    return build_sdist(host, request.project.folder, out);
  }
  events.blame_lines_in((request.project.folder / "").lexically_normal());
  if (function == "load") {
    events.rewrite_with(
        [](const std::string& text) { return replace_all(text, "--gpu-arch", "gpu_arch"); });
  }
  if (function != "build_wheel") {
    request.project.untracked = Untracked::take;
  }
  const OpenProject open = open_for_torch(host, call.at("torch"), request);
  if (function == "load") {
    return build_for_import(host, open, request);
  }
  return function == "build_editable" ? build_editable_wheel(host, open, request, out)
                                      : build_pip_wheel(host, open, request, out);
}

EventStream::Advise advice_for(const std::string& function, const StorePaths& paths,
                               const Strings& options) {
  const auto caller =
      function.starts_with("build_") ? PythonCaller::installer : PythonCaller::script;
  return [=](const Error& error) {
    const Error advised = with_storage_advice(error, paths, false);
    ErrorParts parts = advised.parts();
    parts.hint = hint_for(caller, parts.hint, options);
    return Error(advised.what(), parts);
  };
}

int python_call(const Context& context, BuildArguments& arguments, const Strings& options) {
  stop_with_parent();
  const Host& own = context.host;
  EventStream events(own.environment);
  const Host host{.store = own.store,
                  .cache = own.cache,
                  .runner = own.runner,
                  .reporter = events,
                  .stop = own.stop,
                  .environment = own.environment,
                  .micromamba = own.micromamba};
  try {
    // The end of the input may never come, since a forked worker can hold the pipe open.
    Json call;
    std::cin >> call;
    events.advise_with(advice_for(call.at("function"), context.paths, options));
    // The caller's Torch knows the GPUs, so the driver need not be asked.
    const bool dev = std::exchange(arguments.project.dev, false);
    BuildRequest request = arguments.request(context);
    request.project.options.dev = dev && !request.plain && !request.slurm;
    events.result(answer(host, call, std::move(request), events));
    return 0;
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    if (!events.has_reported_error()) {
      events.error(error);
    }
    return 1;
  } catch (const fs::filesystem_error& error) {
    events.error(error_of(error));
    return 1;
  }
}

}  // namespace

void add_python_call(CommandLine& root) {
  const auto arguments = std::make_shared<BuildArguments>();
  CommandLine command = root.subcommand("python-call", "What kbuild's Python package runs");
  arguments->add_to(command);
  arguments->add_dev_flag(command);
  command.on_run([arguments, options = command.describe().options](Context& context) {
    return python_call(context, *arguments, options);
  });
}

}  // namespace kbuild
