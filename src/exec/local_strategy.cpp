#include "exec/local_strategy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "store/write_failure.hpp"

namespace kbuild {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds between_readings{40};

// bubblewrap takes 9,000 arguments, its own among them. More than this go through a file.
constexpr std::size_t most_arguments = 4000;
constexpr const char* arguments_file = "/tmp/.kbuild-arguments";
constexpr const char* run_from_file =
    "import os, signal, sys; argv = open(sys.argv[1], 'rb').read().split(b'\\0'); "
    "signal.signal(signal.SIGPIPE, signal.SIG_DFL); os.execvp(argv[0], argv)";

InputDigests digests_of(const Action& action) {
  return [&action](const std::string& path) { return action.digest_of(path); };
}

// Without a sandbox, the action's own key may hold a result whose bytes name the host's folders.
Digest key_of(const Action& action, const Runner& runner) {
  return runner.is_sandbox() ? action.key()
                             : KeyHasher("unsandboxed 2").add("action", action.key()).finish();
}

// Relative to the action's scratch folder.
fs::path place_of(const std::string& path) {
  return (fs::path(build_folder) / path).relative_path();
}

}  // namespace

std::optional<ActionResult> LocalStrategy::find(const Action& action) {
  if (!options_.reads_cache) {
    return std::nullopt;
  }
  const Digest key = key_of(action, host_.runner);
  auto result = host_.cache.find(key, digests_of(action));
  if (options_.remote == nullptr || action.caching != Caching::everywhere) {
    return result;
  }
  if (result) {
    options_.remote->add(key, digests_of(action), *result, false);
    return result;
  }
  result = options_.remote->find(key, digests_of(action), host_.cache);
  if (!result || !std::ranges::all_of(action.outputs, [&](const std::string& name) {
        return result->outputs.contains(name);
      })) {
    return std::nullopt;
  }
  host_.cache.add(key, digests_of(action), *result);
  return result;
}

void LocalStrategy::record(const Action& action, const ActionResult& result) {
  const Digest key = key_of(action, host_.runner);
  host_.cache.add(key, digests_of(action), result);
  if (options_.remote != nullptr && action.caching == Caching::everywhere) {
    options_.remote->add(key, digests_of(action), result, true);
  }
}

// The key leaves out the contents of inputs, so it settles the result only without any, or where it
// holds their preprocessed text.
std::optional<std::string> LocalStrategy::shared_name(const Action& action) const {
  return options_.reads_cache && (action.inputs.empty() || action.toolchain_use)
             ? std::optional(action.key().hex())
             : std::nullopt;
}

std::size_t LocalStrategy::parallel_look_ups() const {
  return options_.remote != nullptr ? RemoteCache::parallel_transfers
                                    : std::min<std::size_t>(cores_, 32);
}

Container LocalStrategy::container_for(const Action& action, std::size_t threads,
                                       const fs::path& scratch) const {
  Container container = action.toolchain->container(host_.store);
  for (const char* name : {"tmp", "build"}) {
    fs::create_directory(scratch / name);
    container.mounts.push_back(
        {.host = scratch / name, .inside = fmt::format("/{}", name), .writable = true});
  }
  for (const std::string& output : action.outputs) {
    fs::create_directories((scratch / place_of(output)).parent_path());
  }
  for (const auto& [name, blob] : action.tmp_files) {
    blob.write_to(scratch / "tmp" / name);
    set_fixed_time(scratch / "tmp" / name);
  }
  for (const auto& [name, value] : action.variables) {
    container.environment[name] = value;
  }
  container.working_folder = build_folder;
  container.argv = action.argv;
  append(container.argv, threads > 1 ? action.thread_flags : Strings{});
  if (container.argv.size() > most_arguments) {
    write_file(scratch / place_of(arguments_file), join(container.argv, std::string(1, '\0')));
    container.argv = {"python", "-I", "-S", "-c", run_from_file, arguments_file};
  }
  return container;
}

Strings LocalStrategy::inputs_read(const Action& action, ReadTracker::Watch& watch) {
  if (const auto opened = watch.opened()) {
    Strings read(opened->begin(), opened->end());
    std::erase_if(read, [](const std::string& path) { return path.starts_with("/tmp/"); });
    return read;
  }
  if (!action.inputs.empty()) {
    std::call_once(warned_of_reads_, [&] {
      host_.reporter.warning(
          "inotify does not tell which files are read, so a source compiles again after an edit to "
          "any file that it may include. Raise fs.inotify.max_user_instances and "
          "max_user_watches, or put KBUILD_HOME on a local disk");
    });
  }
  return action.input_paths();
}

FileSet LocalStrategy::collect_outputs(const Action& action, const fs::path& scratch) const {
  // A link would be followed outside the sandbox, where it leads to the host's files.
  const auto is_plain_file = [root = fs::canonical(scratch)](const fs::path& path) {
    return fs::is_regular_file(root / path) && fs::canonical(root / path) == root / path;
  };
  FileSet outputs;
  for (const std::string& name : action.outputs) {
    if (!is_plain_file(place_of(name))) {
      throw Error(fmt::format("{} did not write {}", action.label, name),
                  {.hint = "look for a flag that changes the compiler's output, such as -E or -o"});
    }
    const fs::path file = scratch / place_of(name);
    outputs.emplace(
        name, action.caching == Caching::never ? Blob(read_file(file)) : host_.cache.keep(file));
  }
  if (!action.temp_extensions.empty()) {
    for (const fs::path path : list_files(scratch)) {
      if (contains(action.temp_extensions, path.extension().string()) && is_plain_file(path)) {
        outputs.emplace("temps/" + path.filename().string(), host_.cache.keep(scratch / path));
      }
    }
  }
  return outputs;
}

ActionResult LocalStrategy::execute(const Action& action, Execution& execution) {
  const Clock::time_point start = Clock::now();
  const TempDir scratch = host_.store.scratch();
  Container container = container_for(action, execution.threads, scratch.path());

  std::deque<Stager::Lease> staged;
  ReadTracker::Watch watch(tracker_);
  for (const InputFolderPtr& folder : action.inputs) {
    const Stager::Copy& copy = staged.emplace_back(stager_, folder).copy();
    container.mounts.push_back({.host = copy.root.path(), .inside = folder->inside()});
    for (const std::string& name : copy.folders) {
      watch.add(copy.root.path() / name, folder->inside() + (name.empty() ? "" : "/" + name));
    }
  }
  // A step may read no input at all. Its files in /tmp then show that events do arrive.
  if (!action.inputs.empty() && !action.tmp_files.empty()) {
    watch.add(scratch.path() / "tmp", "/tmp");
  }

  std::uint64_t peak = 0;
  Clock::time_point last_reading;
  ProcessResult process = host_.runner.run(container, execution.stop.get_token(), [&](pid_t id) {
    watch.poll();
    if (id != 0 && Clock::now() - last_reading > between_readings) {
      last_reading = Clock::now();
      const MemoryMeter::Reading reading = meter_.measure(id);
      execution.memory = reading.in_use;
      peak = std::max(peak, reading.largest_peak);
    }
  });
  execution.memory = 0;

  ActionResult result{.status = process.status, .printed = std::move(process.output)};
  if (result.succeeded()) {
    result.read = inputs_read(action, watch);
    result.outputs = collect_outputs(action, scratch.path());
  } else {
    require_room_in_scratch(scratch.path(), result.printed);
  }
  const std::chrono::duration<double> taken = Clock::now() - start;
  result.cost = {.seconds = taken.count() * static_cast<double>(execution.threads),
                 .peaks = {{action.step, std::max(peak, process.peak_memory)}}};
  return result;
}

ActionResult run_action(const Host& host, Action action) {
  LocalStrategy strategy(host, {});
  ThreadWorkers workers;
  Graph graph;
  ActionResult outcome;
  graph.add({.work = Work::run,
             .action = std::move(action),
             .then = [&](const ActionResult& result) { outcome = result; }});
  run_graph(
      graph,
      {.strategy = strategy, .workers = workers, .reporter = host.reporter, .stop = host.stop});
  return outcome;
}

}  // namespace kbuild
