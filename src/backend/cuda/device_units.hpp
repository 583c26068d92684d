#pragma once

#include "backend/cuda/nvcc_call.hpp"
#include "backend/split_compile.hpp"

namespace kbuild {

// Device units for a release build with several architectures. A unit parses several times faster
// than lean headers, and holds so little of Torch that releases share its pass.
//
// Why a unit gives a pass's PTX, beyond the argument in lean/unit_selection.cpp:
// - A trial compiles the last pass's lean text and its unit without optimisation, which is quick,
//   and shows what the front end made of each. The two must be equal.
// - So the unit's roots stand for the host code. They do in any pass that sees the same host code,
// with the same declarations behind it.
// - A pass that sees other ones has a trial of its own, which must find the same kernels.
// - Each pass's symbols are examined as with lean headers.
// The host's stub and the warnings come from the trial's lean text. A pass that prints anything
// else is done again.
class DeviceUnits {
 public:
  using DevicePass = NvccSteps::DevicePass;

  DeviceUnits(SplitCompile& compile, const NvccCall& call)
      : compile_(compile), runner_(compile.runner()), call_(call) {}

  // All else must wait for the nodes that this adds.
  void try_out();

  void preprocess(const DevicePass& pass, std::function<void(const Blob&)> then);
  // Gives `then` what cicc would make of `real`, or calls `otherwise`.
  void compile(const DevicePass& pass, const Blob& real, std::function<void(const FileSet&)> then,
               std::function<void()> otherwise);

 private:
  struct Trial {
    std::string roots;
    LeanSourcePtr unit;
    ActionResult lean_result;
    std::string unit_printed;
  };

  using Success = std::function<void(const Trial&)>;

  Action unoptimised(const DevicePass& pass, const Blob& text) const;
  void run_trial(const DevicePass& pass, const Blob& real, const Success& then);
  void try_unit(const DevicePass& pass, const Blob& real, const ActionResult& lean_result,
                const Success& then);
  // What must end before a pass with this hash_of_kernel_choice() can be a unit.
  Nodes trial_for(const DevicePass& pass, const Blob& real, const std::string& choice);
  void compile_unit(const DevicePass& pass, const LeanSourcePtr& unit,
                    const std::function<void(const FileSet&)>& then);

  SplitCompile& compile_;
  StepRunner& runner_;
  const NvccCall& call_;
  std::optional<Blob> last_text_;
  std::optional<Trial> passed_;  // The last pass's.
  std::map<std::string, NodeId> further_trials_;
  std::set<std::string> proven_;
};

}  // namespace kbuild
