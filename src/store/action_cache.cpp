#include "store/action_cache.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "store/record.hpp"
#include "support/error.hpp"

namespace kbuild {
namespace {

// In a result's record, beside the outputs, none of which can have this name.
constexpr const char* notes_key = "/";

// Does nothing if `to` exists.
void link_or_copy(const fs::path& from, const fs::path& to) {
  std::error_code failure;
  fs::create_hard_link(from, to, failure);
  if (failure && failure != std::errc::file_exists) {
    create_atomically(to, [&](const fs::path& temporary) { fs::copy_file(from, temporary); });
  }
}

}  // namespace

std::optional<Digest> result_key(const Digest& action, const Strings& read,
                                 const InputDigests& inputs) {
  KeyHasher key("result 1");
  key.add("action", action);
  for (const std::string& path : read) {
    const auto digest = inputs(path);
    if (!digest) {
      return std::nullopt;
    }
    key.add("path", path).add("content", *digest);
  }
  return key.finish();
}

bool is_list_of_texts(const Json& value) {
  return value.is_array() && std::ranges::all_of(value, &Json::is_string);
}

fs::path ActionCache::path_of(std::string_view kind, const Digest& digest) const {
  const std::string hex = digest.hex();
  return fmt::format("{}/{}/{}/{}", root_.native(), kind, hex.substr(0, 2), hex);
}

std::optional<Blob> ActionCache::hold(const Digest& digest) {
  const fs::path own = held_.path() / digest.hex();
  try {
    link_or_copy(path_of("blobs", digest), own);
    if (Digest::of_file(own) == digest) {
      return Blob(digest, own);
    }
    fs::remove(own);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): missing or unreadable
  }
  return std::nullopt;
}

std::optional<ActionResult> ActionCache::load_result(const fs::path& path) {
  const auto record = read_record(path);
  if (!record || !record->is_object()) {
    return std::nullopt;
  }
  ActionResult result{.cached = true};
  for (const auto& [name, hex] : record->items()) {
    if (name == notes_key && hex.is_object()) {
      result.take_notes(hex);
      continue;
    }
    const auto digest = Digest::from_hex(hex.is_string() ? hex.get<std::string>() : "");
    const auto blob = digest ? hold(*digest) : std::nullopt;
    if (!blob) {
      return std::nullopt;
    }
    result.outputs.emplace(name, *blob);
  }
  return result;
}

std::optional<ActionResult> ActionCache::find(const Digest& action, const InputDigests& inputs) {
  for (const fs::path& list : folder_entries(path_of("reads", action))) {
    if (list.filename().string().starts_with('.')) {
      continue;
    }
    const auto read = read_record(list);
    if (!read || !is_list_of_texts(*read)) {
      ++damaged_;
      remove_tree(list);
      continue;
    }
    const auto key = result_key(action, read->get<Strings>(), inputs);
    if (!key || !fs::exists(path_of("results", *key))) {
      continue;
    }
    if (auto result = load_result(path_of("results", *key))) {
      touch(path_of("results", *key));
      touch(list);
      result->read = read->get<Strings>();
      return result;
    }
    ++damaged_;
  }
  return std::nullopt;
}

void ActionCache::add(const Digest& action, const InputDigests& inputs, const ActionResult& entry) {
  const Strings& read = entry.read;
  const auto key = result_key(action, read, inputs);
  if (!key) {
    return;
  }
  Json digests{{notes_key, entry.notes()}};
  for (const auto& [name, blob] : entry.outputs) {
    digests[name] = blob.digest().hex();
  }
  bytes_added_ += record_bytes + entry.printed.size();
  const auto writing = FileLock::share_folder(root_);
  write_record(path_of("results", *key), digests);
  const Digest list = KeyHasher("reads 1").add_all("path", read).finish();
  write_record(path_of("reads", action) / list.hex(), read);
}

Blob ActionCache::keep(const fs::path& file) {
  const Digest digest = Digest::of_file(file);
  const fs::path own = held_.path() / digest.hex();
  bytes_added_ += fs::file_size(file);
  const auto writing = FileLock::share_folder(root_);
  // Always replacing also mends a damaged copy.
  create_atomically(path_of("blobs", digest), [&](const fs::path& temporary) {
    std::error_code other_file_system;
    fs::rename(file, temporary, other_file_system);
    if (other_file_system) {
      fs::copy_file(file, temporary);
    }
    link_or_copy(temporary, own);
  });
  return {digest, own};
}

Blob ActionCache::keep_bytes(std::string_view bytes) {
  const TempDir folder(held_.path());
  write_file(folder.path() / "blob", bytes);
  return keep(folder.path() / "blob");
}

}  // namespace kbuild
