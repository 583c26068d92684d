#include "store/inventory.hpp"

#include <algorithm>
#include <set>

#include "store/record.hpp"

namespace kbuild {
namespace {

// A collection may be removing the folder meanwhile.
void add_item(StoreItems& items, StoreItem item, const Json& record) {
  try {
    item.bytes =
        record.contains("size") ? record.at("size").get<std::uint64_t>() : disk_usage(item.path);
    item.last_used = fs::last_write_time(item.path);
    items.push_back(std::move(item));
  } catch (const fs::filesystem_error&) {  // NOLINT(bugprone-empty-catch): it is gone
  }
}

}  // namespace

StoreItems list_toolchain_items(const fs::path& store_root) {
  std::set<std::string> imported;
  for (const fs::path& file : folder_entries(store_root / "imports")) {
    imported.insert(read_record(file).value_or(Json::object()).value("digest", ""));
  }
  StoreItems items;
  for (const fs::path& folder : folder_entries(store_root / "layers")) {
    const Json record = read_record(folder / "record").value_or(Json::object());
    add_item(items,
             {.kind = imported.contains(folder.filename()) ? StoreItem::Kind::import
                                                           : StoreItem::Kind::layer,
              .name = record.value("name", folder.filename().string()),
              .path = folder},
             record);
  }
  for (const fs::path& folder : folder_entries(store_root / "environments")) {
    add_item(items,
             {.kind = StoreItem::Kind::environment, .name = folder.filename(), .path = folder},
             Json::object());
  }
  std::ranges::sort(items, {},
                    [](const StoreItem& item) { return std::tie(item.kind, item.name); });
  return items;
}

std::uint64_t total_bytes(const StoreItems& items) {
  std::uint64_t bytes = 0;
  for (const StoreItem& item : items) {
    bytes += item.bytes;
  }
  return bytes;
}

fs::file_time_type cutoff_for(StoreItems items, std::uint64_t size) {
  std::ranges::sort(items, std::greater(), &StoreItem::last_used);
  for (const StoreItem& item : items) {
    if (item.bytes > size) {
      return item.last_used;
    }
    size -= item.bytes;
  }
  return fs::file_time_type::min();
}

}  // namespace kbuild
