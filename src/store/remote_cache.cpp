#include "store/remote_cache.hpp"

#include <fmt/format.h>

#include "store/record.hpp"
#include "store/remote_record.hpp"
#include "support/compression.hpp"

namespace kbuild {
namespace {

constexpr std::string_view suffix = ".zst";
// The API takes only relative paths, and the outputs of steps are in /tmp.
constexpr std::string_view root_folder = ".root";
constexpr const char* lists_file = "reads.json";
constexpr std::size_t most_lists = 16;

std::string path_for(const std::string& output) {
  return fmt::format("{}{}{}", output.starts_with('/') ? root_folder : "", output, suffix);
}

std::string output_at(std::string_view path) {
  path.remove_suffix(suffix.size());
  return std::string(path.substr(path.starts_with(root_folder) ? root_folder.size() : 0));
}

// Ties a record to its key, so that one that is cut short or misplaced is noticed.
std::string seal_of(const Digest& key, const std::vector<RemoteResult::File>& files) {
  KeyHasher seal("seal 1");
  seal.add("key", key);
  for (const RemoteResult::File& file : files) {
    seal.add("path", file.path).add("content", file.digest);
  }
  return fmt::format("kbuild 1 {}\n", seal.finish().hex());
}

std::optional<RemoteResult> sealed_record(const Digest& key, const std::string& bytes) {
  try {
    RemoteResult record = decode_action_result(bytes);
    const bool has_safe_paths = std::ranges::all_of(record.files, [](const auto& file) {
      return file.path.ends_with(suffix) && stays_inside(file.path) &&
             (!file.path.starts_with(root_folder) ||
              (output_at(file.path).starts_with("/tmp/") &&
               stays_inside(output_at(file.path).substr(5))));
    });
    if (has_safe_paths && record.standard_output == seal_of(key, record.files)) {
      return record;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is no ActionResult
  }
  return std::nullopt;
}

}  // namespace

RemoteCache::RemoteCache(std::unique_ptr<RemoteStorage> storage, Options options,
                         Reporter& reporter)
    : storage_(std::move(storage)), options_(options), reporter_(reporter) {}

RemoteCache::~RemoteCache() { cannot_write_ = true; }

RemoteCounts RemoteCache::finish() {
  uploads_.wait();
  return counts_;
}

void RemoteCache::count(std::size_t RemoteCounts::* outcome) {
  const std::scoped_lock lock(mutex_);
  ++(counts_.*outcome);
}

Digest RemoteCache::key_for(std::string_view kind, const Digest& digest) const {
  return KeyHasher(options_.sandboxed ? "remote 1" : "unsandboxed remote 1")
      .add(kind, digest)
      .finish();
}

bool RemoteCache::attempt(std::atomic<bool>& broken, const std::string& consequence,
                          const std::function<void()>& transfer) {
  if (broken || cannot_read_) {
    return false;
  }
  std::string reason;
  try {
    transfer();
    return true;
  } catch (const Interrupted&) {
    broken = true;
  } catch (const Error& error) {
    reason = error.what() + (error.parts().hint.empty() ? "" : "; " + error.parts().hint);
  } catch (const std::exception& error) {
    reason = error.what();
  }
  if (!broken.exchange(true)) {
    reporter_.warning(fmt::format("{}: {}", consequence, reason));
  }
  return false;
}

std::optional<RemoteCache::Download> RemoteCache::load(const Digest& key, bool& damaged) {
  const auto bytes = storage_->get("ac", key);
  if (!bytes) {
    return std::nullopt;
  }
  const auto record = sealed_record(key, *bytes);
  std::map<std::string, std::string> files;
  for (const RemoteResult::File& file : record.value_or(RemoteResult{}).files) {
    const auto packed = storage_->get("cas", file.digest);
    if (!packed || Digest::of(*packed) != file.digest) {
      break;
    }
    files.emplace(output_at(file.path), decompressed(*packed));
  }
  const Json notes =
      !record || record->standard_error.empty()
          ? Json::object()
          : Json::parse(unsealed(record->standard_error).value_or(""), nullptr, false);
  if (!record || files.size() != record->files.size() || !notes.is_object()) {
    damaged = true;
    return std::nullopt;
  }
  return Download{.files = std::move(files), .notes = notes};
}

// Blobs go first, so that no record names one that is not there.
bool RemoteCache::save(const Digest& key, const FileSet& files, const Json& notes) {
  RemoteResult record{.standard_error = sealed(to_text(notes))};
  for (const auto& [path, blob] : files) {
    std::string packed = compressed(blob.read());
    record.files.push_back(
        {.path = path_for(path), .digest = Digest::of(packed), .size = packed.size()});
    if (!storage_->put("cas", record.files.back().digest, std::move(packed))) {
      return false;
    }
  }
  record.standard_output = seal_of(key, record.files);
  return storage_->put("ac", key, encode_action_result(record));
}

std::vector<Strings> RemoteCache::load_lists(const Digest& action, bool& damaged) {
  auto found = load(key_for("reads", action), damaged);
  const Json lists = found ? Json::parse(found->files[lists_file], nullptr, false) : Json::array();
  if (!lists.is_array() || !std::ranges::all_of(lists, is_list_of_texts)) {
    damaged = true;
    return {};
  }
  return lists.get<std::vector<Strings>>();
}

std::optional<ActionResult> RemoteCache::find(const Digest& action, const InputDigests& inputs,
                                              ActionCache& local) {
  std::optional<Download> found;
  ActionResult entry{.cached = true};
  bool damaged = false;
  const bool reached = attempt(cannot_read_, "the build goes on without the remote cache", [&] {
    for (const Strings& read : load_lists(action, damaged)) {
      const auto result = result_key(action, read, inputs);
      found = result ? load(key_for("result", *result), damaged) : std::nullopt;
      if (found) {
        entry.take_notes(found->notes);
        entry.read = read;
        return;
      }
    }
  });
  if (!found) {
    count(&RemoteCounts::misses);
    if (!reached || damaged) {
      count(reached ? &RemoteCounts::damaged : &RemoteCounts::unreachable);
    }
    return std::nullopt;
  }
  count(&RemoteCounts::hits);
  for (const auto& [path, bytes] : found->files) {
    entry.outputs.emplace(path, local.keep_bytes(bytes));
  }
  return entry;
}

bool RemoteCache::upload(const Digest& action, const Digest& result, const ActionResult& entry,
                         bool is_new) {
  const Digest key = key_for("result", result);
  const auto record =
      is_new ? std::nullopt : sealed_record(key, storage_->get("ac", key).value_or(""));
  if (!record || !std::ranges::all_of(record->files, [&](const RemoteResult::File& file) {
        return storage_->has("cas", file.digest);
      })) {
    if (!save(key, entry.outputs, entry.notes())) {
      return false;
    }
    count(&RemoteCounts::uploads);
  }
  // Of two machines that add a list at once, one loses its own. That costs only a miss.
  bool damaged = false;
  std::vector<Strings> lists = load_lists(action, damaged);
  if (contains(lists, entry.read)) {
    return true;
  }
  lists.insert(lists.begin(), entry.read);
  lists.resize(std::min(lists.size(), most_lists));
  return save(key_for("reads", action), {{lists_file, Blob(to_text(lists))}});
}

void RemoteCache::add(const Digest& action, const InputDigests& inputs, const ActionResult& entry,
                      bool is_new) {
  const auto result = options_.read_only ? std::nullopt : result_key(action, entry.read, inputs);
  const std::scoped_lock lock(mutex_);
  if (!result || !offered_.insert(*result).second) {
    return;
  }
  uploads_.add([this, action, result, entry, is_new] {
    bool stored = false;
    attempt(cannot_write_, "nothing more is sent to the remote cache",
            [&] { stored = upload(action, *result, entry, is_new); });
    if (!stored) {
      count(&RemoteCounts::failed_uploads);
    }
  });
}

}  // namespace kbuild
