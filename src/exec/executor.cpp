#include "exec/executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <deque>

namespace kbuild {
namespace {

// About what a pass over Torch's umbrella headers takes.
constexpr std::uint64_t first_guess = 2'000'000'000;

InputDigests digests_of(const Action& action) {
  return [&action](const std::string& path) { return action.digest_of(path); };
}

// Relative to the action's scratch folder.
fs::path place_of(const std::string& output) {
  return (fs::path(build_folder) / output).relative_path();
}

Strings inputs_read(const Action& action, const std::optional<std::set<std::string>>& opened) {
  if (!opened) {
    return action.input_paths();
  }
  Strings read(opened->begin(), opened->end());
  std::erase_if(read, [](const std::string& path) { return path.starts_with("/tmp/"); });
  return read;
}

}  // namespace

bool was_killed(const ProcessResult& process) {
  const Strings reports{"Killed signal terminated program", "died due to signal 9",
                        "unable to execute command: Killed", "\nKilled\n"};
  const std::string output = "\n" + process.output;
  return process.status == 128 + SIGKILL ||
         (!process.succeeded() &&
          std::ranges::any_of(reports, [&](const auto& text) { return output.contains(text); }));
}

FileSet Executor::collect_outputs(const Action& action, const fs::path& scratch) {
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
    outputs.emplace(name, action.transient ? Blob(read_file(file)) : cache_.keep(file));
  }
  if (!action.temp_extensions.empty()) {
    for (const fs::path path : list_files(scratch)) {
      if (contains(action.temp_extensions, path.extension().string()) && is_plain_file(path)) {
        outputs.emplace("temps/" + path.filename().string(), cache_.keep(scratch / path));
      }
    }
  }
  if (action.keeps_log) {
    outputs.emplace(log_output, cache_.keep(scratch / log_output));
  }
  return outputs;
}

Resources Executor::needs_of(const Action& action) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t peak =
      action.known_peak > 0 ? action.known_peak : largest_peaks_[action.step];
  return {.cores = action.threads,
          .memory = action.threads * (peak > 0 ? peak + (peak / 8) : first_guess)};
}

ActionResult Executor::attempt(const Action& action, Resources needs) {
  const Capacity::Lease room(capacity_, needs);
  throw_if_stopped(host_.stop);
  const double start = timeline_.now();
  const TempDir scratch = host_.store.scratch();
  Container container = action.toolchain->container(host_.store);
  for (const char* name : {"tmp", "build"}) {
    fs::create_directory(scratch.path() / name);
    container.mounts.push_back(
        {.host = scratch.path() / name, .inside = fmt::format("/{}", name), .writable = true});
  }
  for (const std::string& output : action.outputs) {
    fs::create_directories((scratch.path() / place_of(output)).parent_path());
  }
  for (const auto& [name, blob] : action.given) {
    blob.write_to(scratch.path() / "tmp" / name);
    set_fixed_time(scratch.path() / "tmp" / name);
  }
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
  if (!action.inputs.empty() && !action.given.empty()) {
    watch.add(scratch.path() / "tmp", "/tmp");
  }
  for (const auto& [name, value] : action.variables) {
    container.environment[name] = value;
  }
  container.working_folder = build_folder;
  container.path_map_flag = action.path_map_flag;
  container.argv = action.argv;
  append(container.argv, action.threads > 1 ? action.thread_flags : Strings{});

  ActionResult result{.process = host_.runner.run(container, host_.stop, [&] { watch.poll(); })};
  if (result.process.succeeded()) {
    result.read = inputs_read(action, watch.opened());
    if (action.keeps_log) {
      write_file(scratch.path() / log_output, std::exchange(result.process.output, {}));
    }
    result.outputs = collect_outputs(action, scratch.path());
  }
  const double end = timeline_.now();
  result.seconds = end - start;
  timeline_.add({.label = action.label,
                 .step = action.step,
                 .start = start,
                 .end = end,
                 .threads = action.threads,
                 .peak_memory = result.process.peak_memory});
  const std::scoped_lock lock(mutex_);
  largest_peaks_[action.step] = std::max(largest_peaks_[action.step], result.process.peak_memory);
  return result;
}

ActionResult Executor::execute(const Action& action) {
  ActionResult result = attempt(action, needs_of(action));
  if (was_killed(result.process)) {
    host_.reporter.warning(fmt::format(
        "{} was killed, most likely for lack of memory; it now runs again, alone", action.label));
    Action alone = action;
    alone.threads = 1;
    result = attempt(alone, capacity_.total());
  }
  if (result.process.succeeded() && !action.transient) {
    remember(action, {.outputs = result.outputs, .read = result.read});
  }
  return result;
}

std::size_t Executor::parallel_look_ups() const {
  return remote_ != nullptr ? RemoteCache::parallel_transfers
                            : std::min(limits().cores, RemoteCache::parallel_transfers);
}

std::optional<CacheEntry> Executor::find_entry(const Action& action) {
  const Digest key = action.key();
  auto entry = cache_.find(key, digests_of(action));
  if (remote_ == nullptr || action.local) {
    return entry;
  }
  if (entry) {
    remote_->add(key, digests_of(action), *entry, false);
    return entry;
  }
  entry = remote_->find(key, digests_of(action), cache_);
  if (!entry || !std::ranges::all_of(action.outputs, [&](const std::string& name) {
        return entry->outputs.contains(name);
      })) {
    return std::nullopt;
  }
  cache_.add(key, digests_of(action), *entry);
  return entry;
}

std::optional<ActionResult> Executor::find(const Action& action) {
  if (!read_cache_ || action.transient) {
    return std::nullopt;
  }
  auto entry = find_entry(action);
  if (!entry) {
    return std::nullopt;
  }
  timeline_.count_cached(action.step);
  return ActionResult{
      .outputs = std::move(entry->outputs), .read = std::move(entry->read), .cached = true};
}

void Executor::remember(const Action& action, const CacheEntry& entry) {
  const Digest key = action.key();
  cache_.add(key, digests_of(action), entry);
  if (remote_ != nullptr && !action.local) {
    remote_->add(key, digests_of(action), entry, true);
  }
}

ActionResult Executor::run(const Action& action) {
  // Variants can share a step. The second to ask waits for the first one's result.
  auto turn = std::make_shared<std::mutex>();
  if (read_cache_ && action.inputs.empty()) {
    const Digest key = action.key();
    const std::scoped_lock lock(mutex_);
    std::erase_if(turns_, [](const auto& entry) { return entry.second.expired(); });
    if (const auto taken = turns_[key].lock()) {
      turn = taken;
    }
    turns_[key] = turn;
  }
  const std::scoped_lock lock(*turn);
  if (auto found = find(action)) {
    return std::move(*found);
  }
  return execute(action);
}

}  // namespace kbuild
