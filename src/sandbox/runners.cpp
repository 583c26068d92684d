#include "sandbox/runners.hpp"

#include <fmt/format.h>

namespace kbuild {
namespace {

std::unique_ptr<Runner> unchecked_runner(RunnerKind kind, const RunnerSetting& setting);

class FirstUsable final : public ProbedRunner {
 public:
  explicit FirstUsable(RunnerSetting setting) : setting_(std::move(setting)) {}

  std::string name() override {
    require_usable();
    return chosen_->name();
  }

  std::string shortfall() override {
    require_usable();
    return chosen_->shortfall();
  }

  void require_fit_for(const std::string& script) override {
    require_usable();
    chosen_->require_fit_for(script);
  }

  ProcessResult run(const Container& container, const std::stop_token& stop,
                    const ProcessTick& on_tick) override {
    require_usable();
    return chosen_->run(container, stop, on_tick);
  }

 private:
  // The first that enforces everything, or else the first that works at all.
  void probe() override {
    std::string failures;
    for (const RunnerKind kind :
         {RunnerKind::bubblewrap, RunnerKind::seccomp, RunnerKind::podman, RunnerKind::docker}) {
      try {
        std::unique_ptr<Runner> runner = unchecked_runner(kind, setting_);
        runner->require_usable();
        if (runner->shortfall().empty()) {
          chosen_ = std::move(runner);
          break;
        }
        if (!chosen_) {
          chosen_ = std::move(runner);
        }
      } catch (const Error& error) {
        const std::string& detail = error.parts().detail;
        failures += fmt::format("  {}\n", trim(detail.empty() ? error.what() : detail));
      }
    }
    if (!chosen_) {
      throw Error(
          "this host does not let kbuild create its sandbox",
          {.detail = failures,
           .hint = "if you trust the project, set KBUILD_RUNNER=none to build without one"});
    }
    std::string remark = chosen_->shortfall();
    if (remark.empty() && chosen_->name() != runner_name(RunnerKind::bubblewrap)) {
      remark = "`kbuild doctor --runner bubblewrap` says why not that";
    }
    setting_.reporter.notice(
        fmt::format("sandbox: {}{}{}", chosen_->name(), remark.empty() ? "" : "; ", remark));
  }

  RunnerSetting setting_;
  std::unique_ptr<Runner> chosen_;
};

std::unique_ptr<Runner> unchecked_runner(RunnerKind kind, const RunnerSetting& setting) {
  switch (kind) {
    case RunnerKind::bubblewrap:
      return bubblewrap_runner(setting);
    case RunnerKind::podman:
    case RunnerKind::docker:
      return engine_runner(kind, setting);
    case RunnerKind::seccomp:
    case RunnerKind::none:
      return translating_runner(kind, setting);
    case RunnerKind::automatic:
      break;
  }
  return std::make_unique<FirstUsable>(setting);
}

}  // namespace

std::unique_ptr<Runner> make_runner(RunnerKind kind, const RunnerSetting& setting) {
  return with_checked_layers(unchecked_runner(kind, setting), setting.store);
}

}  // namespace kbuild
