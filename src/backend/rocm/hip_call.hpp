#pragma once

#include "backend/rocm/hip_steps.hpp"
#include "backend/step_runner.hpp"
#include "lean/lean_text.hpp"

namespace kbuild {

// Turns the steps of one Clang call for HIP into actions.
class HipCall {
 public:
  explicit HipCall(StepRunner& runner) : runner_(runner) {}

  // All else can be used once `then` runs.
  void list(std::function<void()> then);
  const HipSteps& steps() const { return steps_; }

  // Of the host's compile or a device pass's.
  Action preprocess(const Strings& compile) const;
  Action compile_source(const HipSteps::DevicePass& pass) const;
  Action compile_text(const HipSteps::DevicePass& pass, const Blob& preprocessed) const;
  Action link(const HipSteps::DevicePass& pass, FileSet object) const;
  Action bundle(FileSet images) const;

 private:
  Action tool_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                   const std::string& output) const;

  StepRunner& runner_;
  HipSteps steps_;
};

// Unlike nvcc, Clang never reads preprocessed text by itself. That text has the same tokens, but
// not in the same places, and its pragmas are left unexpanded. Throws Unprovable if that matters.
void require_same_when_preprocessed(const LeanText& lean);

// Why these images do not suit the host's object, if they do not.
std::optional<std::string> hip_disagreement(const Blob& object, const FileSet& images);

}  // namespace kbuild
