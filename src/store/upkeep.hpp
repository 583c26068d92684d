#pragma once

#include <chrono>

#include "store/inventory.hpp"
#include "store/store.hpp"

namespace kbuild {

// Toolchains, test environments and the entries of both caches.
StoreItems list_store(const StorePaths& paths);

struct Retention {
  std::optional<std::uint64_t> size;  // Of all that list_store() gives.
  std::optional<std::chrono::seconds> age;
  bool keeps_imports = true;  // They cannot be fetched again.
};

struct Collection {
  StoreItems removed;
  StoreItems in_use;  // These would have gone too.
};

// Removes the least recently used items. Safe while builds run.
Collection collect_garbage(const StorePaths& paths, const Retention& retention, bool dry_run);

struct Damage {
  std::string name;
  fs::path path;
  bool removed = false;
};

// Hashes every layer and cache entry. With `repair`, removes the damaged ones that no build uses.
std::vector<Damage> verify_store(const StorePaths& paths, bool repair, const std::stop_token& stop);

}  // namespace kbuild
