#include "compile/compile.hpp"

#include <fmt/format.h>

#include "compile/diagnostics.hpp"

namespace kbuild {

Compile::Compile(Setting setting, Action whole)
    : setting_(std::move(setting)),
      whole_(std::move(whole)),
      previous_(CompileHistory::load(setting_.history_file)),
      history_(previous_.value_or(CompileHistory{})) {
  if (previous_) {
    share_.expected = previous_->seconds;
  }
  setting_.forecast.add(share_);
}

void Compile::explain(const std::string& text) const {
  if (setting_.explain) {
    setting_.host.reporter.notice(fmt::format("{}: {}", whole_.label, text));
  }
}

void Compile::begin() {
  activity_.emplace(setting_.host.reporter, whole_.label);
  const Strings changes = previous_ ? previous_->changes(whole_) : Strings{};
  if (!setting_.executor.reads_cache()) {
    explain("the cache is not read");
  } else if (!previous_) {
    explain("it has not been compiled with this cache");
  } else if (changes.empty()) {
    explain("its cache entry is gone or damaged");
  } else {
    const std::string text =
        replace_all(join(changes, "; "), generated_folder() + "/ops_id.h", "the ops id");
    explain("changed since its last compile: " + with_user_paths(text, setting_.project));
  }
}

void Compile::schedule(std::int64_t rank, Task task) {
  setting_.schedule(rank, [this, self = shared_from_this(), task = std::move(task)] {
    if (failed_) {
      return;
    }
    try {
      std::call_once(begun_, [this] { begin(); });
      task();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error&) {
      // Every pass would report the same mistake.
      if (!failed_.exchange(true)) {
        throw;
      }
    }
  });
}

Action Compile::step(const std::string& name, Strings argv, Strings outputs) const {
  return {.label = fmt::format("{}: {}", whole_.label, name),
          .step = name,
          .argv = std::move(argv),
          .toolchain = whole_.toolchain,
          .inputs = whole_.inputs,
          .outputs = std::move(outputs),
          .local = true};
}

ActionResult Compile::attempt(Action action) {
  if (previous_ && previous_->peaks.contains(action.step)) {
    action.known_peak = previous_->peaks.at(action.step);
  }
  Executor& executor = setting_.executor;
  // The whole call has been looked up already.
  ActionResult result =
      action.step == whole_.step ? executor.execute(action) : executor.run(action);
  const std::scoped_lock lock(mutex_);
  setting_.forecast.spend(share_, result.seconds * static_cast<double>(action.threads));
  std::uint64_t& peak = peaks_[action.step];
  peak = std::max(peak, result.cached ? action.known_peak : result.process.peak_memory);
  read_.insert(result.read.begin(), result.read.end());
  return result;
}

ActionResult Compile::accept(ActionResult result) {
  if (!result.process.succeeded()) {
    throw action_failure(whole_, result.process, setting_.project);
  }
  const std::scoped_lock lock(mutex_);
  append_missing(printed_, {result.process.output});
  return result;
}

ActionResult Compile::run(Action action) { return accept(attempt(std::move(action))); }

void Compile::note(Way way) {
  const std::scoped_lock lock(mutex_);
  ways_.insert(way);
}

bool Compile::has_way(Way way) {
  const std::scoped_lock lock(mutex_);
  return ways_.contains(way);
}

void Compile::note_read(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  read_.insert(path);
}

void Compile::run_whole() { finish(run(whole_).outputs); }

void Compile::finish(const FileSet& outputs) {
  history_.read.clear();
  for (const std::string& path : read_) {
    // A step may also read a precompiled header, whose own inputs are in this list.
    if (const auto digest = whole_.digest_of(path)) {
      history_.read.emplace(path, digest->hex());
    }
  }
  setting_.executor.remember(whole_, {.outputs = outputs, .read = keys_of(history_.read)});
  history_.key_parts = whole_.key_parts();
  history_.argv = whole_.argv;
  history_.seconds = share_.spent;
  peaks_.merge(history_.peaks);
  history_.peaks = peaks_;
  history_.save(setting_.history_file);
  setting_.forecast.finish(share_);
  activity_->finish(Outcome::done, with_user_paths(join(printed_, ""), setting_.project));
  setting_.deliver(outputs, {.ways = ways_, .seconds = share_.spent});
}

}  // namespace kbuild
