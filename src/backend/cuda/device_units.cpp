#include "backend/cuda/device_units.hpp"

#include "backend/dev_steps.hpp"
#include "lean/kernel_roots.hpp"
#include "lean/line_marker.hpp"

namespace kbuild {
namespace {

LeanSourcePtr unit_of(const Blob& real, const std::string& roots) {
  LeanText unit(real.read() + roots, Purpose::device_unit);
  const std::string text = compacted(std::exchange(unit.text, {}));
  const bool asks_for_places = std::ranges::any_of(unit.spelled, [](const std::string& word) {
    return is_one_of(word, {"__builtin_LINE", "__builtin_FILE", "__builtin_COLUMN",
                            "__builtin_source_location"});
  });
  Blob blob(asks_for_places ? text : without_toolchain_places(text));
  return std::make_shared<const LeanSource>(std::move(unit), std::move(blob));
}

const Blob& ptx_of(const ActionResult& result) {
  return result.outputs.at(in_tmp(NvccSteps::device_ptx));
}

}  // namespace

Action DeviceUnits::unoptimised(const DevicePass& pass, const Blob& text) const {
  Action action = call_.cicc(pass, text);
  action.step = "cicc-trial";
  action.label += " trial";
  action.argv.emplace_back("-O0");
  return action;
}

void DeviceUnits::try_out() {
  const std::vector<DevicePass>& passes = call_.steps().passes;
  if (passes.size() < 2 || !compile_.wants_lean()) {
    return;
  }
  preprocess(passes.back(), [this, &last = passes.back()](const Blob& real) {
    last_text_ = real;
    run_trial(last, real, [this](const Trial& trial) {
      passed_ = trial;
      proven_.insert(trial.unit->facts.kernel_choice);
    });
  });
}

void DeviceUnits::run_trial(const DevicePass& pass, const Blob& real, const Success& then) {
  const auto compare = [=, this, &pass](const ActionResult& result) {
    runner_.graph().fall_back<Unprovable>(
        [=, this, &pass] { try_unit(pass, real, result, then); },
        [this](const Unprovable& reason) {
          compile_.explain(std::string("its device passes read the host code too, because ") +
                           reason.what());
        });
  };
  compile_.try_lean(
      real,
      [this, &pass, compare](const LeanSourcePtr& lean) {
        compile_.attempt_lean(unoptimised(pass, lean->text), compare);
      },
      [] {});
}

void DeviceUnits::try_unit(const DevicePass& pass, const Blob& real,
                           const ActionResult& lean_result, const Success& then) {
  const auto make = [real, ptx = ptx_of(lean_result)] {
    const std::string roots =
        kernel_roots(describe_code({}, ptx, symbols_in_ptx(ptx.read())).kernels);
    return std::pair(roots, unit_of(real, roots));
  };
  const auto compare = [=, this, &pass](const std::pair<std::string, LeanSourcePtr>& made) {
    runner_.attempt(unoptimised(pass, made.second->text),
                    [lean_result, made, then](const ActionResult& result) {
                      if (!result.succeeded()) {
                        throw Unprovable("its kernels cannot be instantiated without that");
                      }
                      if (with_plain_variables_sorted(ptx_of(result).read()) !=
                          with_plain_variables_sorted(ptx_of(lean_result).read())) {
                        throw Unprovable("its device code differs without that");
                      }
                      then({.roots = made.first,
                            .unit = made.second,
                            .lean_result = lean_result,
                            .unit_printed = result.printed});
                    });
  };
  runner_.graph().compute(make, compare, real.size() * pruning_overhead);
}

void DeviceUnits::preprocess(const DevicePass& pass, std::function<void(const Blob&)> then) {
  if (&pass == &call_.steps().passes.back() && last_text_) {
    then(std::exchange(last_text_, std::nullopt).value());
    return;
  }
  runner_.run(call_.preprocess(pass.preprocess, NvccSteps::device_source),
              [then = std::move(then)](const FileSet& files) { then(files.begin()->second); });
}

void DeviceUnits::compile(const DevicePass& pass, const Blob& real,
                          std::function<void(const FileSet&)> then,
                          std::function<void()> otherwise) {
  if (!passed_ || !compile_.wants_lean()) {
    otherwise();
    return;
  }
  const auto use = [this, &pass, real, then = std::move(then)](const LeanSourcePtr& unit) {
    runner_.graph().after(trial_for(pass, real, unit->facts.kernel_choice),
                          [this, &pass, unit, then] { compile_unit(pass, unit, then); });
  };
  runner_.graph().fall_back<Unprovable>(
      [this, &pass, real, use, trial = *passed_] {
        if (&pass == &call_.steps().passes.back()) {
          use(trial.unit);
        } else {
          runner_.graph().compute([real, trial] { return unit_of(real, trial.roots); }, use,
                                  real.size() * pruning_overhead);
        }
      },
      [this, otherwise = std::move(otherwise)](const Unprovable& reason) {
        compile_.explain(std::string("a device pass reads the host code too, because ") +
                         reason.what());
        otherwise();
      });
}

Nodes DeviceUnits::trial_for(const DevicePass& pass, const Blob& real, const std::string& choice) {
  if (proven_.contains(choice)) {
    return {};
  }
  if (!further_trials_.contains(choice)) {
    const auto compare = [this, choice, first = passed_.value()](const Trial& trial) {
      if (trial.roots == first.roots && trial.lean_result.printed == first.lean_result.printed) {
        proven_.insert(choice);
      }
    };
    further_trials_[choice] =
        runner_.graph().after({}, [=, this, &pass] { run_trial(pass, real, compare); });
  }
  return {further_trials_.at(choice)};
}

void DeviceUnits::compile_unit(const DevicePass& pass, const LeanSourcePtr& unit,
                               const std::function<void(const FileSet&)>& then) {
  const Trial& trial = passed_.value();
  if (!proven_.contains(unit->facts.kernel_choice)) {
    throw Unprovable("that depends on the architecture");
  }
  runner_.attempt(call_.cicc(pass, unit->text), [=, this, &trial](const ActionResult& result) {
    if (!result.succeeded() || result.printed != trial.unit_printed) {
      throw Unprovable("it has messages of its own");
    }
    const auto checked = [unit, result] {
      require_settled_order(symbols_in_ptx(ptx_of(result).read()), unit->facts);
      return files_under(result.outputs, "/tmp");
    };
    runner_.graph().compute(checked, [this, then, &trial](FileSet outputs) {
      outputs.insert_or_assign(NvccSteps::device_stub,
                               trial.lean_result.outputs.at(in_tmp(NvccSteps::device_stub)));
      runner_.print(trial.lean_result.printed);
      compile_.note_device_unit();
      then(outputs);
    });
  });
}

}  // namespace kbuild
