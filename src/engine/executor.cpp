#include "engine/executor.hpp"

#include <fmt/format.h>

#include <set>

namespace kbuild {

// By path as well as content, since compilers take two links to one inode for the same header.
fs::path Executor::pooled(const std::string& path, const Blob& blob) {
  const std::string name = Digest::of(path + blob.digest().hex()).hex();
  const std::scoped_lock lock(pool_mutex_);
  if (!pool_) {
    pool_.emplace(host_.store.scratch());
  }
  fs::path file = pool_->path() / name;
  if (!fs::exists(file)) {
    create_atomically(file, [&](const fs::path& temporary) {
      blob.write_to(temporary);
      set_fixed_time(temporary);
    });
  }
  return file;
}

void Executor::stage(const InputFolder& folder, const fs::path& destination,
                     ReadTracker::Watch& watch) {
  fs::create_directories(destination);
  std::set<fs::path> parents;
  for (const auto& [path, blob] : folder.files()) {
    const fs::path parent = fs::path(path).parent_path();
    if (parents.insert(parent).second) {
      fs::create_directories(destination / parent);
    }
    const fs::path original = pooled(path, blob);
    std::error_code no_links;
    fs::create_hard_link(original, destination / path, no_links);
    if (no_links) {
      fs::copy_file(original, destination / path);
      set_fixed_time(destination / path);
    }
  }
  for (const fs::path& parent : parents) {
    watch.add(destination / parent,
              folder.inside() + (parent.empty() ? "" : "/" + parent.string()));
  }
}

FileSet Executor::collect_outputs(const Action& action, const fs::path& scratch) const {
  // A link would be followed outside the sandbox, where it leads to the host's files.
  const auto is_plain_file = [root = fs::canonical(scratch)](const fs::path& path) {
    return fs::is_regular_file(root / path) && fs::canonical(root / path) == root / path;
  };
  FileSet outputs;
  for (const std::string& name : action.outputs) {
    if (!is_plain_file(fs::path("build") / name)) {
      throw Error(fmt::format("{} did not write {}", action.label, name),
                  {.hint = "look for a flag that changes the compiler's output, such as -E or -o"});
    }
    outputs.emplace(name, cache_.keep(scratch / "build" / name));
  }
  if (!action.temp_extensions.empty()) {
    for (const fs::path path : list_files(scratch)) {
      if (contains(action.temp_extensions, path.extension().string()) &&
          *path.begin() != "inputs" && is_plain_file(path)) {
        outputs.emplace("temps/" + path.filename().string(), cache_.keep(scratch / path));
      }
    }
  }
  return outputs;
}

ActionResult Executor::run(const Action& action) {
  Container container = action.toolchain->container(host_.store);
  const Digest key = action.key(container.environment);
  const InputDigests digests = [&](const std::string& path) { return action.digest_of(path); };
  if (read_cache_) {
    if (auto outputs = cache_.find(key, digests)) {
      return {.outputs = std::move(*outputs), .cached = true};
    }
  }

  const TempDir scratch = host_.store.scratch();
  ReadTracker::Watch watch(tracker_);
  for (const char* name : {"tmp", "build"}) {
    fs::create_directory(scratch.path() / name);
    container.mounts.push_back(
        {.host = scratch.path() / name, .inside = fmt::format("/{}", name), .writable = true});
  }
  for (const std::string& output : action.outputs) {
    fs::create_directories((scratch.path() / "build" / output).parent_path());
  }
  for (const InputFolderPtr& folder : action.inputs) {
    const fs::path staged = scratch.path() / "inputs" / std::to_string(container.mounts.size());
    stage(*folder, staged, watch);
    container.mounts.push_back({.host = staged, .inside = folder->inside()});
  }
  container.working_folder = build_folder;
  container.argv = action.argv;

  ActionResult result{.process = host_.runner.run(container, host_.stop, [&] { watch.poll(); })};
  if (result.process.succeeded()) {
    const auto opened = watch.opened();
    result.outputs = collect_outputs(action, scratch.path());
    cache_.add(key, opened ? Strings(opened->begin(), opened->end()) : action.input_paths(),
               digests, result.outputs);
  }
  return result;
}

}  // namespace kbuild
