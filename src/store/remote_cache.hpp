#pragma once

#include <atomic>
#include <map>
#include <set>

#include "store/action_cache.hpp"
#include "store/remote_pacing.hpp"
#include "store/remote_storage.hpp"
#include "support/thread_pool.hpp"

namespace kbuild {

struct RemoteCounts {
  std::size_t hits = 0;
  std::size_t misses = 0;
  std::size_t damaged = 0;      // Of the misses.
  std::size_t unreachable = 0;  // Likewise.
  std::size_t uploads = 0;
  std::size_t failed_uploads = 0;
};

// A cache that machines share, with the two steps of ActionCache. No fault of it fails a build,
// and it is used again once the fault has passed.
//
// Each record is an ActionResult. Its files are stored compressed, under the digest of the
// compressed bytes, so that any server can check them and none needs to know of the compression.
class RemoteCache {
 public:
  static constexpr std::size_t parallel_transfers = 8;

  struct Options {
    bool read_only = false;
    bool sandboxed = true;            // The two kinds of result share no key.
    std::chrono::seconds patience{};  // For how long faults may stall finish().
    std::stop_token stop;
  };

  RemoteCache(std::unique_ptr<RemoteStorage> storage, Options options, Reporter& reporter);
  RemoteCache(RemoteCache&&) = delete;
  ~RemoteCache();

  // The outputs are kept in `local`.
  std::optional<ActionResult> find(const Digest& action, const InputDigests& inputs,
                                   ActionCache& local);

  // Uploads in the background. An entry that is not new is sent only if part of it is missing.
  void add(const Digest& action, const InputDigests& inputs, const ActionResult& entry,
           bool is_new);

  // Waits for the uploads, and warns of what went wrong.
  RemoteCounts finish();

 private:
  struct Download {
    std::map<std::string, std::string> files;
    Json notes;
  };

  struct Upload {
    Digest action;
    Digest result;
    ActionResult entry;
    bool is_new = false;
  };

  struct Write {
    std::mutex mutex;
    bool is_done = false;
  };

  // A check is what an upload reads.
  enum class Purpose : std::uint8_t { look_up, check, write };

  Digest key_for(std::string_view kind, const Digest& digest) const;
  void send(Purpose purpose, const std::function<void()>& request);
  std::optional<std::string> get(Purpose purpose, std::string_view kind, const Digest& key);
  bool has_blob(const Digest& digest);
  void put(std::string_view kind, const Digest& key, const std::string& bytes);
  void once(const Digest& name, const std::function<void()>& write);
  std::optional<Download> load(Purpose purpose, const Digest& key, bool& damaged);
  void save(const Digest& key, const FileSet& files, const Json& notes = Json::object());
  std::vector<Strings> load_lists(Purpose purpose, const Digest& action, bool& damaged);
  void save_result(const Upload& upload);
  void save_list(const Upload& upload);
  void try_upload(const Upload& upload);
  void enqueue(const Upload& upload);
  void warn_of_faults();
  void count(std::size_t RemoteCounts::* outcome);

  std::unique_ptr<RemoteStorage> storage_;
  Options options_;
  Reporter& reporter_;
  LookUpPacing look_up_pacing_{options_.stop};
  UploadPacing upload_pacing_{options_.stop};
  std::atomic<bool> has_worked_ = false;
  std::atomic<bool> has_new_results_ = false;
  std::atomic<bool> has_warned_ = false;
  std::atomic<bool> has_wrong_blobs_ = false;
  std::mutex mutex_;
  RemoteCounts counts_;
  std::string last_fault_;    // Of any upload, also one that succeeded later.
  std::string upload_fault_;  // Why the last result that was lost was lost.
  std::set<Digest> offered_;
  std::map<Digest, Write> writes_;
  std::size_t enqueued_ = 0;
  std::vector<Upload> postponed_;
  ThreadPool uploads_{parallel_transfers};
};

}  // namespace kbuild
