#include "session/source_trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "session/silent_reporter.hpp"
#include "support/outage.hpp"
#include "support/thread_pool.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {
namespace {

constexpr std::size_t parallel_samples = 8;
// This is more than the page of an error or of a proxy's login has.
constexpr std::uint64_t convincing_bytes = 1'000'000;

struct Sample {
  LayerPtr layer;
  Package package;
};

std::string origin_of(const Package& package) {
  switch (package.source) {
    case PackageSource::conda:
      return "conda-forge";
    case PackageSource::wheel:
      return "PyPI";
    case PackageSource::deb:
      return "Debian";
    default:
      return match(package.file, "([a-z0-9]+://[^/]+).*").value_or(Strings{package.file}).front();
  }
}

std::vector<Sample> samples_of(const std::vector<LayerPtr>& layers) {
  std::vector<Sample> samples;
  for (const LayerPtr& layer : layers) {
    std::map<std::string, Package> smallest;
    for (const Package& package : layer->packages) {
      Package& known = smallest.try_emplace(origin_of(package), package).first->second;
      known = package.size < known.size ? package : known;
    }
    for (const auto& [origin, package] : smallest) {
      samples.push_back({.layer = layer, .package = package});
    }
  }
  return samples;
}

// Each sample meets a broken mirror anew, but one warning says it all.
class FirstWarning final : public SilentReporter {
 public:
  explicit FirstWarning(Reporter& reporter) : reporter_(reporter) {}

  void warning(const std::string& text) override {
    std::call_once(once_, [&] { reporter_.warning(text); });
  }

 private:
  Reporter& reporter_;
  std::once_flag once_;
};

class SourceTrial {
 public:
  SourceTrial(const Host& host, std::chrono::seconds limit)
      : host_(host), limit_(limit), reporter_(host.reporter) {}

  void run(const std::vector<Sample>& samples) {
    ThreadPool pool(parallel_samples);
    for (const Sample& sample : samples) {
      pool.add([this, &sample] { take(sample); });
    }
    pool.wait();
  }

  bool has_failed(const std::string& origin) {
    const std::scoped_lock lock(mutex_);
    return failures_.contains(origin);
  }

  void require_success() const {
    if (failures_.empty()) {
      return;
    }
    std::string detail;
    Strings hints;
    for (const auto& [origin, error] : failures_) {
      detail += fmt::format("{}: {}\n", origin, error.what());
      // A client's output ends in its reason.
      const Strings lines = split(error.parts().detail, "\n");
      constexpr std::size_t most_lines = 4;
      for (std::size_t i = lines.size() - std::min(lines.size(), most_lines); i < lines.size();
           ++i) {
        detail += fmt::format("  {}\n", trim(lines[i]));
      }
      append_missing(hints, split(error.parts().hint, "\n"));
    }
    hints.emplace_back(
        "without a network, run `kbuild toolchain export` on a machine that has one, and `kbuild "
        "toolchain import` here");
    throw Error("cannot download from " + join(keys_of(failures_), ", "),
                {.detail = detail, .hint = join(hints, "; ")});
  }

 private:
  void take(const Sample& sample) {
    const std::string origin = origin_of(sample.package);
    if (has_failed(origin)) {
      return;
    }
    try {
      start_download(sample);
    } catch (const Error& error) {
      throw_if_stopped(host_.stop);
      const std::scoped_lock lock(mutex_);
      failures_.emplace(origin, error);
    }
  }

  void start_download(const Sample& sample) {
    std::stop_source end;
    const std::stop_callback on_interrupt(host_.stop, [&] { end.request_stop(); });
    const std::jthread timer([&](const std::stop_token& finished) {
      try {
        pause_for(limit_, finished);
        end.request_stop();
      } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the download ended in time
      }
    });
    Host impatient{.store = host_.store,
                   .cache = host_.cache,
                   .runner = host_.runner,
                   .reporter = reporter_,
                   .stop = end.get_token(),
                   .environment = host_.environment,
                   .micromamba = host_.micromamba};
    // One more try gets over a hiccup. A longer wait would hide the client's reason.
    impatient.environment["KBUILD_DOWNLOAD_PATIENCE"] = "0";
    impatient.environment["PIP_RETRIES"] = impatient.environment["MAMBA_REMOTE_MAX_RETRIES"] = "1";
    bool delivers = false;
    try {
      download_and_discard(impatient, *sample.layer, sample.package, [&](std::uint64_t bytes) {
        if (bytes >= convincing_bytes) {
          delivers = true;
          end.request_stop();
        }
      });
    } catch (const Error&) {
      if (!end.stop_requested()) {
        throw;
      }
      if (!delivers) {
        throw Error(fmt::format("{} did not come within {} s", sample.package.name, limit_.count()),
                    {.hint = "check your proxy and mirrors, or wait longer with --timeout"});
      }
    }
  }

  const Host& host_;
  std::chrono::seconds limit_;
  FirstWarning reporter_;
  std::mutex mutex_;
  std::map<std::string, Error> failures_;  // By origin.
};

}  // namespace

void try_sources(const Host& host, const std::vector<LayerPtr>& layers,
                 std::chrono::seconds limit) {
  const Phase phase(host.reporter, "asking the toolchains' sources");
  std::vector<Sample> samples = samples_of(layers);
  // pip may yet have to be fetched, which must not start unless conda-forge answers.
  std::vector<Sample> later;
  if (!missing_layers(host, {pip_layer()}).empty()) {
    const auto is_wheel = [](const Sample& sample) {
      return sample.package.source == PackageSource::wheel;
    };
    std::ranges::copy_if(samples, std::back_inserter(later), is_wheel);
    std::erase_if(samples, is_wheel);
  }
  SourceTrial trial(host, limit);
  trial.run(samples);
  trial.require_success();
  if (!later.empty()) {
    fetch_layers(host, {pip_layer()}, false);
    trial.run(later);
    trial.require_success();
  }
}

}  // namespace kbuild
