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

  ProcessResult run(const Container& container, const std::stop_token& stop,
                    const ProcessTick& on_tick) override {
    require_usable();
    return chosen_->run(container, stop, on_tick);
  }

 private:
  void probe() override {
    std::string failures;
    std::string remedy;
    for (const RunnerKind kind : {RunnerKind::bubblewrap, RunnerKind::podman, RunnerKind::docker}) {
      try {
        chosen_ = unchecked_runner(kind, setting_);
        chosen_->require_usable();
        setting_.reporter.notice(fmt::format(
            "sandbox: {}{}", chosen_->name(),
            failures.empty() ? "" : "; `kbuild doctor --runner bubblewrap` says why not that"));
        return;
      } catch (const Error& error) {
        const std::string& detail = error.parts().detail;
        failures += fmt::format("  {}\n", trim(detail.empty() ? error.what() : detail));
        remedy = remedy.empty() ? error.parts().hint : remedy;
      }
    }
    throw Error("this host does not let kbuild create its sandbox",
                {.detail = failures,
                 .hint = remedy + ". Inside a container that is locked down already, `--runner "
                                  "none` builds without a sandbox"});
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
    case RunnerKind::none:
      return direct_runner(setting);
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
