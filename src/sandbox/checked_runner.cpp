#include <fmt/format.h>

#include <future>

#include "sandbox/runners.hpp"

namespace kbuild {
namespace {

// Every program of a layer runs here, so a result that is handed on, and may be cached, comes from
// layers that were whole from its start to its end.
class CheckedRunner final : public Runner {
 public:
  CheckedRunner(std::unique_ptr<Runner> inner, const Store& store)
      : inner_(std::move(inner)), store_(store) {}

  std::string name() override { return inner_->name(); }
  bool is_sandbox() const override { return inner_->is_sandbox(); }
  std::string shortfall() override { return inner_->shortfall(); }
  void require_fit_for(const std::string& script) override { inner_->require_fit_for(script); }
  void require_usable() override { inner_->require_usable(); }

  ProcessResult run(const Container& container, const std::stop_token& stop,
                    const ProcessTick& on_tick) override {
    const States before = check_layers(container);
    ProcessResult result = inner_->run(container, stop, on_tick);
    for (const auto& [layer, state] : check_layers(container)) {
      if (before.at(layer) != state) {
        throw Error(fmt::format("the files in {} were changed while a command used them",
                                store_.layer_root(layer).string()),
                    {.hint = "they are whole again, so run this once more"});
      }
    }
    return result;
  }

 private:
  using States = std::map<Digest, LayerState>;

  States check_layers(const Container& container) const {
    std::map<Digest, std::future<LayerState>> checks;
    for (const Mount& mount : container.mounts) {
      if (const auto layer = store_.layer_holding(mount.host); layer && !checks.contains(*layer)) {
        checks[*layer] = std::async(std::launch::async, &Store::check_layer, &store_, *layer);
      }
    }
    States states;
    for (auto& [layer, check] : checks) {
      states.emplace(layer, check.get());
    }
    return states;
  }

  std::unique_ptr<Runner> inner_;
  const Store& store_;
};

}  // namespace

std::unique_ptr<Runner> with_checked_layers(std::unique_ptr<Runner> runner, const Store& store) {
  return std::make_unique<CheckedRunner>(std::move(runner), store);
}

}  // namespace kbuild
