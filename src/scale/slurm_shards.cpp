#include "scale/slurm_shards.hpp"

#include <fmt/format.h>

#include <list>

#include "spec/inputs.hpp"
#include "store/remote_storage.hpp"
#include "support/json.hpp"
#include "support/resources.hpp"
#include "toolchain/lock_file.hpp"

namespace kbuild {
namespace {

constexpr std::chrono::milliseconds look_interval{250};
// Files are cheap to look at. The controller serves the whole cluster.
constexpr int looks_per_query = 16;
constexpr int most_unanswered_queries = 30;

// Later edits must not reach a shard that waits in the queue.
void write_job_folder(const Host& host, const ShardedBuild& build, const fs::path& folder) {
  fs::permissions(folder, fs::perms::owner_all);
  FileSet files = inputs_of(build.project);
  files.insert_or_assign(std::string(lock_file), Blob(build.lock));
  write_files(files, folder / "project");
  write_file(folder / "request.json", build.request);
  write_file(folder / "shard.sh", resource("templates/slurm-shard.sh"));
  Strings names{"CURL_CA_BUNDLE", "SSL_CERT_FILE"};
  names.insert(names.end(), credential_variables.begin(), credential_variables.end());
  for (const std::string& name : names) {
    if (const auto value = variable(host.environment, name)) {
      write_file(folder / "variables" / name, *value);
    }
  }
}

// Follows one shard through the files that it writes.
class ShardWatch {
 public:
  ShardWatch(Reporter& reporter, fs::path folder, std::size_t index)
      : reporter_(reporter),
        folder_(std::move(folder)),
        index_(index),
        name_(fmt::format("shard {}", index)),
        activity_(reporter, name_) {}

  void note_states(const std::map<std::size_t, std::string>& states) {
    const auto found = states.find(index_);
    if (found == states.end()) {
      ++times_absent_;
    } else if (std::exchange(state_, found->second) != found->second) {
      reporter_.notice(fmt::format("{}: {}", name_, state_));
    }
  }

  // Says whether it has ended. Throws if it failed.
  bool look(ShardsResult& total) {
    const bool has_result = fs::exists(file("json"));
    relay_log();
    if (has_result) {
      accept(Json::parse(read_file(file("json")), nullptr, false), total);
      return true;
    }
    // A shared file system may show the result a little after the task's end.
    if (times_absent_ < 2) {
      return false;
    }
    ++total.lost;
    reporter_.warning(fmt::format("{} ended without a result, so the rest of it compiles here\n{}",
                                  name_, trim(remarks_)));
    return true;
  }

 private:
  fs::path file(std::string_view extension) const {
    return folder_ / fmt::format("{}.{}", index_, extension);
  }

  void relay_log() {
    std::error_code absent;
    if (fs::file_size(file("log"), absent) <= relayed_ || absent) {
      return;
    }
    const std::string log = read_file(file("log"));
    for (std::size_t end = 0; (end = log.find('\n', relayed_)) != std::string::npos;) {
      const std::string line = log.substr(relayed_, end - relayed_);
      relayed_ = end + 1;
      if (match(line, R"(\[[0-9]+/[0-9]+\] .*|sandbox: .*)")) {
        reporter_.notice(fmt::format("{}: {}", name_, line));
      } else if (!line.starts_with("still ")) {
        remarks_ += line + '\n';
      }
    }
  }

  // A shard that could not start its build leaves the file empty.
  void accept(const Json& written, ShardsResult& total) {
    const auto report =
        written.contains("has_compiled") ? written.get<ShardReport>() : ShardReport{};
    total.compiles_run += report.compiles_run;
    if (!report.has_compiled) {
      throw Error(name_ + " failed", {.detail = remarks_});
    }
    total.lost += report.has_sent_all ? 0 : 1;
    activity_.finish(Outcome::done, remarks_.contains("warning") ? remarks_ : "");
  }

  Reporter& reporter_;
  fs::path folder_;
  std::size_t index_;
  std::string name_;
  Activity activity_;
  std::string state_;
  int times_absent_ = 0;
  std::size_t relayed_ = 0;
  std::string remarks_;
};

void watch(const Host& host, const SlurmArray& array, std::list<ShardWatch>& shards,
           bool keep_going, ShardsResult& total) {
  const auto has_ended = [&](ShardWatch& shard) {
    try {
      return shard.look(total);
    } catch (const Error& error) {
      if (!keep_going) {
        throw;
      }
      host.reporter.error(error);
      return true;
    }
  };
  int unanswered = 0;
  for (int looks = 0; !shards.empty(); ++looks) {
    pause_for(look_interval, host.stop);
    if (looks % looks_per_query == 0) {
      const auto states = array.live_tasks();
      unanswered = states ? 0 : unanswered + 1;
      if (unanswered > most_unanswered_queries) {
        throw Error("Slurm no longer answers",
                    {.hint = "run the build again; finished compiles are in the remote cache"});
      }
      if (states) {
        std::ranges::for_each(shards, [&](ShardWatch& shard) { shard.note_states(*states); });
      }
    }
    shards.remove_if(has_ended);
  }
}

}  // namespace

ShardsResult run_shards_on_slurm(const Host& host, const ShardedBuild& build) {
  const TempDir folder = host.store.scratch();
  write_job_folder(host, build, folder.path());
  const Strings command{folder.path() / "shard.sh", host.store.root(),
                        fs::read_symlink("/proc/self/exe"), build.runner};
  SlurmArray array(host, build.resources, build.shards, folder.path(), command);
  host.reporter.notice(fmt::format("submitted {} as Slurm job {}",
                                   count_of(build.shards.size(), "shard"), array.id()));
  host.reporter.expect(build.shards.size());
  std::list<ShardWatch> shards;
  for (const std::size_t index : build.shards) {
    shards.emplace_back(host.reporter, folder.path(), index);
  }
  ShardsResult total{.job = array.id()};
  watch(host, array, shards, build.keep_going, total);
  array.release();
  return total;
}

}  // namespace kbuild
