#include "store/cache_upkeep.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "store/record.hpp"
#include "support/error.hpp"
#include "support/quantity.hpp"

namespace kbuild {
namespace {

constexpr std::uint64_t default_limit = 20'000'000'000;

// Without those that are being written.
std::vector<fs::path> files_below(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& path : folder_entries(folder)) {
    if (fs::is_directory(fs::symlink_status(path))) {
      append(files, files_below(path));
    } else if (!path.filename().string().starts_with('.')) {
      files.push_back(path);
    }
  }
  return files;
}

std::vector<fs::path> blobs_of(const fs::path& cache_root, const fs::path& result) {
  std::vector<fs::path> blobs;
  for (const Json& hex : read_record(result).value_or(Json::object())) {
    if (const auto digest = Digest::from_hex(hex.is_string() ? hex.get<std::string>() : "")) {
      blobs.push_back(cache_root / "blobs" / digest->hex().substr(0, 2) / digest->hex());
    }
  }
  return blobs;
}

// Also removes unfinished files, and the folders that this leaves empty.
void remove_where(const fs::path& folder, const std::function<bool(const fs::path&)>& is_garbage) {
  for (const fs::path& path : folder_entries(folder)) {
    std::error_code in_use;
    if (fs::is_directory(fs::symlink_status(path))) {
      remove_where(path, is_garbage);
      fs::remove(path, in_use);
    } else if (path.filename().string().starts_with('.') || is_garbage(path)) {
      fs::remove(path, in_use);
    }
  }
}

bool has_own_digest(const fs::path& blob) {
  try {
    return Digest::of_file(blob).hex() == blob.filename();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::uint64_t cache_size_limit(const Environment& environment) {
  const auto size = variable(environment, "KBUILD_CACHE_SIZE");
  return size ? parse_size(*size, "KBUILD_CACHE_SIZE") : default_limit;
}

StoreItems list_cache_entries(const fs::path& cache_root) {
  StoreItems entries;
  std::error_code gone;
  for (const fs::path& path : files_below(cache_root / "results")) {
    entries.push_back({.name = path.filename(),
                       .path = path,
                       .bytes = ActionCache::record_bytes,
                       .last_used = fs::last_write_time(path, gone)});
  }
  std::ranges::sort(entries, std::greater(), &StoreItem::last_used);
  std::set<fs::path> counted;
  for (StoreItem& entry : entries) {
    for (const fs::path& blob : blobs_of(cache_root, entry.path)) {
      const std::uint64_t size = fs::file_size(blob, gone);
      entry.bytes += !gone && counted.insert(blob).second ? size : 0;
    }
  }
  return entries;
}

void remove_cache_entries(const fs::path& cache_root, fs::file_time_type cutoff) {
  if (!fs::is_directory(cache_root)) {
    return;
  }
  // This drops the links that killed processes held.
  ScratchSpace(cache_root).path();
  const FileLock no_writers = FileLock::acquire(cache_root);
  std::error_code gone;
  const auto is_old = [&](const fs::path& path) {
    return fs::last_write_time(path, gone) <= cutoff;
  };
  remove_where(cache_root / "results", is_old);
  remove_where(cache_root / "reads", is_old);
  std::ranges::for_each(files_below(cache_root / "history") | std::views::filter(is_old),
                        remove_tree);

  std::set<fs::path> wanted;
  for (const fs::path& result : files_below(cache_root / "results")) {
    std::ranges::copy(blobs_of(cache_root, result), std::inserter(wanted, wanted.end()));
  }
  // A second link is a running build's, which may be about to write the blob's result.
  remove_where(cache_root / "blobs", [&](const fs::path& blob) {
    return !wanted.contains(blob) && fs::hard_link_count(blob, gone) == 1;
  });
  fs::remove(cache_root / "usage", gone);
}

void keep_cache_within(const ActionCache& cache, std::uint64_t limit) {
  if (cache.bytes_added() == 0) {
    return;
  }
  const fs::path& root = cache.root();
  const FileLock lock = FileLock::acquire(root / "locks/usage");
  const Json counted = read_record(root / "usage").value_or(Json());
  std::uint64_t bytes = counted.is_number_unsigned()
                            ? counted.get<std::uint64_t>() + cache.bytes_added()
                            : total_bytes(list_cache_entries(root));
  if (bytes > limit) {
    // Well below the limit, so that the next build need not trim again.
    remove_cache_entries(root, cutoff_for(list_cache_entries(root), limit / 10 * 8));
    bytes = total_bytes(list_cache_entries(root));
  }
  write_record(root / "usage", bytes);
}

std::vector<fs::path> find_cache_damage(const fs::path& cache_root, const std::stop_token& stop) {
  const auto no_collection = FileLock::share_folder(cache_root);
  std::vector<fs::path> damaged;
  for (const fs::path& blob : files_below(cache_root / "blobs")) {
    throw_if_stopped(stop);
    if (!has_own_digest(blob)) {
      damaged.push_back(blob);
    }
  }
  const std::set<fs::path> bad_blobs(damaged.begin(), damaged.end());
  const auto is_lost = [&](const fs::path& blob) {
    return bad_blobs.contains(blob) || !fs::exists(blob);
  };
  for (const fs::path& result : files_below(cache_root / "results")) {
    if (!read_record(result) || std::ranges::any_of(blobs_of(cache_root, result), is_lost)) {
      damaged.push_back(result);
    }
  }
  for (const char* kind : {"reads", "history"}) {
    std::ranges::copy_if(files_below(cache_root / kind), std::back_inserter(damaged),
                         [](const fs::path& record) { return !read_record(record); });
  }
  return damaged;
}

}  // namespace kbuild
