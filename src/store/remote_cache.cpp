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

std::string reason_of(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  const bool has_hint = error != nullptr && !error->parts().hint.empty();
  return failure.what() + (has_hint ? "; " + error->parts().hint : "");
}

}  // namespace

RemoteCache::RemoteCache(std::unique_ptr<RemoteStorage> storage, Options options,
                         Reporter& reporter)
    : storage_(std::move(storage)), options_(std::move(options)), reporter_(reporter) {}

// Uploads add others to the pool, so they must end before it does.
RemoteCache::~RemoteCache() {
  upload_pacing_.give_up();
  try {
    uploads_.wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell
  }
}

RemoteCounts RemoteCache::finish() {
  upload_pacing_.limit_to(options_.patience, has_worked_, has_new_results_);
  uploads_.wait();
  warn_of_faults();
  return counts_;
}

// One cause gives one warning. A server that stops also fails uploads, and wrong keys fail both.
void RemoteCache::warn_of_faults() {
  if (counts_.damaged > 0) {
    reporter_.warning(fmt::format("passed over {} in the remote cache as damaged or incomplete",
                                  count_of(counts_.damaged, "result")));
  }
  if (!upload_fault_.empty()) {
    const std::string text = fmt::format("{} did not reach the remote cache: {}",
                                         count_of(counts_.failed_uploads, "result"), upload_fault_);
    has_warned_ ? reporter_.notice(text) : reporter_.warning(text);
  } else if (const std::string doubt = storage_->doubt(); !doubt.empty() && !has_warned_) {
    reporter_.warning("the remote cache gave nothing: " + doubt);
  }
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

void RemoteCache::send(Purpose purpose, const std::function<void()>& request) {
  if (purpose == Purpose::look_up) {
    look_up_pacing_.send(request);
    has_worked_ = true;
    return;
  }
  const auto noted = [&] {
    try {
      request();
    } catch (const std::exception& error) {
      const std::scoped_lock lock(mutex_);
      last_fault_ = reason_of(error);
      throw;
    }
  };
  upload_pacing_.send(noted, purpose == Purpose::write);
}

std::optional<std::string> RemoteCache::get(Purpose purpose, std::string_view kind,
                                            const Digest& key) {
  std::optional<std::string> bytes;
  send(purpose, [&] { bytes = storage_->get(kind, key); });
  return bytes;
}

// Where one blob has the wrong bytes, the presence of another says nothing.
bool RemoteCache::has_blob(const Digest& digest) {
  bool is_there = false;
  if (!has_wrong_blobs_) {
    send(Purpose::check, [&] { is_there = storage_->has("cas", digest); });
  }
  return is_there;
}

void RemoteCache::put(std::string_view kind, const Digest& key, const std::string& bytes) {
  send(Purpose::write, [&] { storage_->put(kind, key, bytes); });
  look_up_pacing_.end_rest();
}

// Some buckets take one write a second to a key, and many results have a file in common. Whoever
// comes second waits, since it must not go on before the write is done.
void RemoteCache::once(const Digest& name, const std::function<void()>& write) {
  std::unique_lock lock(mutex_);
  Write& state = writes_[name];
  lock.unlock();
  const std::scoped_lock writing(state.mutex);
  if (!state.is_done) {
    write();
    state.is_done = true;
    upload_pacing_.note_progress();
  }
}

std::optional<RemoteCache::Download> RemoteCache::load(Purpose purpose, const Digest& key,
                                                       bool& damaged) {
  const auto bytes = get(purpose, "ac", key);
  if (!bytes) {
    return std::nullopt;
  }
  const auto record = sealed_record(key, *bytes);
  std::map<std::string, std::string> files;
  for (const RemoteResult::File& file : record.value_or(RemoteResult{}).files) {
    const auto packed = get(purpose, "cas", file.digest);
    if (!packed) {
      break;
    }
    if (Digest::of(*packed) != file.digest) {
      has_wrong_blobs_ = true;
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
void RemoteCache::save(const Digest& key, const FileSet& files, const Json& notes) {
  RemoteResult record{.standard_error = sealed(to_text(notes))};
  for (const auto& [path, blob] : files) {
    const std::string packed = compressed(blob.read());
    const Digest digest = Digest::of(packed);
    record.files.push_back({.path = path_for(path), .digest = digest, .size = packed.size()});
    once(digest, [&] {
      if (!has_blob(digest)) {
        put("cas", digest, packed);
      }
    });
  }
  record.standard_output = seal_of(key, record.files);
  put("ac", key, encode_action_result(record));
}

std::vector<Strings> RemoteCache::load_lists(Purpose purpose, const Digest& action, bool& damaged) {
  auto found = load(purpose, key_for("reads", action), damaged);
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
  bool reached = true;
  try {
    for (const Strings& read : load_lists(Purpose::look_up, action, damaged)) {
      const auto result = result_key(action, read, inputs);
      if (auto loaded =
              result ? load(Purpose::look_up, key_for("result", *result), damaged) : std::nullopt) {
        entry.take_notes(loaded->notes);
        entry.read = read;
        found = std::move(loaded);
        break;
      }
    }
  } catch (const Interrupted&) {
    reached = false;
  } catch (const NotSent&) {
    reached = false;
  } catch (const std::exception& error) {
    reached = false;
    if (!has_warned_.exchange(true)) {
      reporter_.warning("the build goes on without the remote cache for now: " + reason_of(error));
    }
  }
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

void RemoteCache::save_result(const Upload& upload) {
  const Digest key = key_for("result", upload.result);
  const auto record = upload.is_new
                          ? std::nullopt
                          : sealed_record(key, get(Purpose::check, "ac", key).value_or(""));
  if (!record || !std::ranges::all_of(record->files, [&](const RemoteResult::File& file) {
        return has_blob(file.digest);
      })) {
    save(key, upload.entry.outputs, upload.entry.notes());
    count(&RemoteCounts::uploads);
  }
}

// Of two machines that add a list at once, one loses its own. That costs only a miss.
void RemoteCache::save_list(const Upload& upload) {
  bool damaged = false;
  std::vector<Strings> lists = load_lists(Purpose::check, upload.action, damaged);
  if (contains(lists, upload.entry.read)) {
    return;
  }
  lists.insert(lists.begin(), upload.entry.read);
  lists.resize(std::min(lists.size(), most_lists));
  save(key_for("reads", upload.action), {{lists_file, Blob(to_text(lists))}});
}

void RemoteCache::try_upload(const Upload& upload) {
  const auto lose = [this](const std::optional<std::string>& reason) {
    const std::scoped_lock lock(mutex_);
    upload_fault_ = reason.value_or(last_fault_);
    ++counts_.failed_uploads;
  };
  try {
    once(upload.result, [&] { save_result(upload); });
    once(KeyHasher("list").add("action", upload.action).add_all("path", upload.entry.read).finish(),
         [&] { save_list(upload); });
  } catch (const Interrupted&) {
    count(&RemoteCounts::failed_uploads);
  } catch (const NotSent&) {
    lose(std::nullopt);
  } catch (const Postponed&) {
    const std::scoped_lock lock(mutex_);
    postponed_.push_back(upload);
  } catch (const std::exception& error) {
    lose(reason_of(error));
  }
}

// What was postponed waits until all else has had its try, so that a result which always fails
// holds up no other. The caller holds the lock.
void RemoteCache::enqueue(const Upload& upload) {
  uploads_.add([this, upload] {
    try_upload(upload);
    const std::scoped_lock lock(mutex_);
    if (--enqueued_ == 0) {
      for (const Upload& again : std::exchange(postponed_, {})) {
        enqueue(again);
      }
    }
  });
  ++enqueued_;
}

void RemoteCache::add(const Digest& action, const InputDigests& inputs, const ActionResult& entry,
                      bool is_new) {
  const auto result = options_.read_only ? std::nullopt : result_key(action, entry.read, inputs);
  const std::scoped_lock lock(mutex_);
  if (result && offered_.insert(*result).second) {
    has_new_results_ = has_new_results_ || is_new;
    enqueue({.action = action, .result = *result, .entry = entry, .is_new = is_new});
  }
}

}  // namespace kbuild
