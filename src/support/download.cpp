#include "support/download.hpp"

#include <fmt/format.h>

#include <list>

#include "support/download_try.hpp"
#include "support/log_pace.hpp"
#include "support/outage.hpp"

namespace kbuild {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Enough for three tries.
constexpr milliseconds brief_patience{700};

// One URL, with a file of its own, so that asking another costs none of what it has sent.
class Place {
 public:
  Place(std::string url, NamedBy named_by, fs::path file)
      : url_(std::move(url)), named_by_(named_by), file_(std::move(file)) {
    write_file(file_, "");
  }
  Place(Place&&) = delete;
  ~Place() {
    std::error_code absent;
    fs::remove(file_, absent);
  }

  // Says whether the file is whole.
  bool fetch(const Environment& environment, milliseconds patience, const std::stop_token& stop,
             const std::function<void(std::uint64_t)>& on_progress) {
    due.reset();
    if (!open(environment, patience == brief_patience)) {
      return false;
    }
    auto failed = transfer_->fetch_rest(stop, on_progress);
    if (!failed) {
      return true;
    }
    if (const std::uint64_t size = fs::file_size(file_); size > furthest_) {
      furthest_ = size;
      outage_ = {};
    }
    plan_next_try(*failed, patience);
    failure = fmt::format("{}: {}", without_credentials_or_query(url_), failed->reason);
    hint = failed->hint;
    return false;
  }

  const fs::path& file() const { return file_; }

  std::optional<Clock::time_point> due = Clock::time_point();  // Nothing once it is given up.
  std::string failure;
  std::string hint;

 private:
  // A bucket that cannot be addressed is no reason to leave the other places unasked.
  bool open(const Environment& environment, bool is_brief) {
    try {
      if (!transfer_) {
        transfer_.emplace(url_, named_by_, file_, environment, is_brief);
      }
    } catch (const Error& error) {
      failure = error.what();
      hint = error.parts().hint;
    }
    return transfer_.has_value();
  }

  void plan_next_try(FailedTry& failed, milliseconds patience) {
    using enum FailedTry::Outlook;
    if (failed.outlook == hopeless) {
      return;
    }
    was_found_ |= failed.outlook == may_pass;
    const auto wait = outage_.next_wait(was_found_ ? patience : std::min(patience, brief_patience),
                                        failed.retry_after);
    // Without patience, a long wait is left to whoever has no other place to ask.
    if (wait && (patience > brief_patience || *wait <= std::chrono::seconds(1))) {
      due = Clock::now() + *wait;
    } else if (failed.retry_after.count() > 0) {
      failed.reason +=
          fmt::format(", and the server asks to wait {} s", failed.retry_after.count());
      failed.hint = "run the command again after that time";
    } else if (was_found_ && patience > brief_patience) {
      failed.hint = "run the command again later, or raise KBUILD_DOWNLOAD_PATIENCE";
    }
  }

  std::string url_;
  NamedBy named_by_;
  fs::path file_;
  std::optional<DownloadTry> transfer_;
  Outage outage_;
  std::uint64_t furthest_ = 0;
  bool was_found_ = false;
};

[[noreturn]] void give_up(const std::list<Place>& places) {
  if (places.size() == 1) {
    throw DownloadError(places.front().failure, {.hint = places.front().hint});
  }
  ErrorParts parts;
  for (const Place& place : places) {
    parts.detail += fmt::format("  {}\n", place.failure);
    parts.hint = parts.hint.empty() ? place.hint : parts.hint;
  }
  throw DownloadError(
      fmt::format("none of {} delivered the file", count_of(places.size(), "place")), parts);
}

void download_first(const Strings& urls, NamedBy named_by, const fs::path& file,
                    const Environment& environment, milliseconds patience, Reporter* reporter,
                    const std::stop_token& stop,
                    const std::function<void(std::uint64_t)>& on_progress) {
  std::list<Place> places;
  for (const std::string& url : urls) {
    places.emplace_back(url, named_by, fmt::format("{}.part{}", file.string(), places.size()));
  }
  const auto due = [](const Place& place) { return place.due.value_or(Clock::time_point::max()); };
  LogPace pace;
  for (auto next = places.begin(); next != places.end() && next->due;
       next = std::ranges::min_element(places, {}, due)) {
    const auto wait = std::chrono::ceil<milliseconds>(due(*next) - Clock::now());
    if (reporter != nullptr && wait > brief_patience && pace.take_turn()) {
      reporter->notice(waiting_notice(next->failure, wait));
    }
    pause_for(std::max(wait, milliseconds(0)), stop);
    if (next->fetch(environment, patience, stop, on_progress)) {
      fs::rename(next->file(), file);
      return;
    }
  }
  give_up(places);
}

}  // namespace

void download(const std::string& url, const fs::path& file, const Environment& environment,
              const std::stop_token& stop, const std::function<void(std::uint64_t)>& on_progress) {
  download_first({url}, NamedBy::user, file, environment, brief_patience, nullptr, stop,
                 on_progress);
}

void download_patiently(const Strings& urls, NamedBy named_by, const fs::path& file,
                        const Environment& environment, Reporter& reporter,
                        const std::stop_token& stop,
                        const std::function<void(std::uint64_t)>& on_progress) {
  download_first(urls, named_by, file, environment, download_patience(environment), &reporter, stop,
                 on_progress);
}

}  // namespace kbuild
