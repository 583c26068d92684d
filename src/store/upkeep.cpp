#include "store/upkeep.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "store/cache_upkeep.hpp"
#include "store/layer_seal.hpp"
#include "support/error.hpp"

namespace kbuild {
namespace {

std::vector<fs::path> cache_roots(const StorePaths& paths) {
  return {ActionCache(paths.cache).root(), ActionCache(paths.unsandboxed_cache()).root()};
}

// Does nothing, and says so, if a process uses the folder. It leaves its place in one step where
// the file system can.
bool remove_unless_used(Store& store, const fs::path& folder, bool dry_run = false) {
  const TempDir bin = store.scratch();
  const FileLock one_remover = FileLock::acquire(store.root() / "locks/removal");
  if (!fs::exists(folder)) {
    return true;
  }
  const auto lock = FileLock::try_acquire(folder);
  if (lock && !dry_run) {
    std::error_code failure;
    fs::rename(folder, bin.path() / "removed", failure);
    if (failure == std::errc::cross_device_link) {
      // overlayfs moves no folder of the image. Without its marker, a test environment is absent.
      fs::remove(folder / "complete");
      fs::remove_all(folder);
    } else if (failure) {
      throw fs::filesystem_error("rename", folder, failure);
    }
  }
  return lock.has_value();
}

}  // namespace

StoreItems list_store(const StorePaths& paths) {
  StoreItems items = list_toolchain_items(Store(paths).root());
  for (const fs::path& root : cache_roots(paths)) {
    append(items, list_cache_entries(root));
  }
  return items;
}

Collection collect_garbage(const StorePaths& paths, const Retention& retention, bool dry_run) {
  StoreItems items = list_store(paths);
  const auto is_kept = [&](const StoreItem& item) {
    return retention.keeps_imports && item.kind == StoreItem::Kind::import;
  };
  std::uint64_t room = retention.size.value_or(std::numeric_limits<std::uint64_t>::max());
  for (const StoreItem& item : items) {
    room -= is_kept(item) ? std::min(room, item.bytes) : 0;
  }
  std::erase_if(items, is_kept);
  fs::file_time_type cutoff = cutoff_for(items, room);
  if (retention.age) {
    cutoff = std::max(cutoff, fs::file_time_type::clock::now() - *retention.age);
  }

  Store store(paths);
  static_cast<void>(store.scratch());  // This sweeps what killed processes left.
  Collection collection;
  for (const StoreItem& item : items) {
    if (item.last_used <= cutoff) {
      const bool goes = item.kind == StoreItem::Kind::cache_entry ||
                        remove_unless_used(store, item.path, dry_run);
      (goes ? collection.removed : collection.in_use).push_back(item);
    }
  }
  if (!dry_run) {
    for (const fs::path& root : cache_roots(paths)) {
      remove_cache_entries(root, cutoff);
    }
    for (const char* notes : {"builds", "uploads"}) {
      for (const fs::path& file : folder_entries(store.root() / notes)) {
        if (std::error_code gone; fs::last_write_time(file, gone) <= cutoff) {
          fs::remove(file, gone);
        }
      }
    }
  }
  return collection;
}

std::vector<Damage> verify_store(const StorePaths& paths, bool repair,
                                 const std::stop_token& stop) {
  Store store(paths);
  close_open_layers(store.root() / "layers");
  std::vector<Damage> found;
  const auto add = [&](const StoreItem& item, std::string_view reason) {
    found.push_back({.name = fmt::format("{} {}{}", item_kind_name(item.kind), item.name, reason),
                     .path = item.path,
                     .removed = repair && remove_unless_used(store, item.path)});
  };
  const auto is_earlier = [&](const StoreItem& item) {
    const auto digest = store.layer_holding(item.path);
    return item.kind == StoreItem::Kind::layer && digest && store.is_from_earlier_release(*digest);
  };
  const StoreItems items = list_toolchain_items(store.root());
  for (const StoreItem& item : items) {
    throw_if_stopped(stop);
    restore_programs(item.path);
    // pip owns the files of an environment.
    if (item.kind == StoreItem::Kind::environment || is_intact_layer(item.path) ||
        !fs::exists(item.path)) {
      continue;
    }
    // Its Python prepares other layers, and an earlier release ran it unchecked.
    if (item.name == "base" && is_earlier(item)) {
      for (const StoreItem& other : items) {
        if (&other != &item && is_earlier(other)) {
          add(other, ", which an edited base may have prepared");
        }
      }
    }
    add(item, "");
  }
  for (const fs::path& root : cache_roots(paths)) {
    for (const fs::path& path : find_cache_damage(root, stop)) {
      found.push_back({.name = "cache entry", .path = path, .removed = repair && fs::remove(path)});
    }
  }
  return found;
}

}  // namespace kbuild
