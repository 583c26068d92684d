#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/names.hpp"

namespace kbuild {

// Something in the store that is kept or removed as a whole.
struct StoreItem {
  enum class Kind : std::uint8_t { layer, import, environment, cache_entry };

  Kind kind = Kind::cache_entry;
  std::string name;
  fs::path path;
  std::uint64_t bytes = 0;
  fs::file_time_type last_used;
};
using StoreItems = std::vector<StoreItem>;

inline constexpr EnumNames<StoreItem::Kind, 4> item_kind_name{
    {"layer", "import", "environment", "cache_entry"}};

// Layers, imports and test environments.
StoreItems list_toolchain_items(const fs::path& store_root);

std::uint64_t total_bytes(const StoreItems& items);

// The earliest time such that the items used after it fit in `size`.
fs::file_time_type cutoff_for(StoreItems items, std::uint64_t size);

}  // namespace kbuild
