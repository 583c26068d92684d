#pragma once

#include "backend/cuda/nvcc_steps.hpp"
#include "backend/step_runner.hpp"

namespace kbuild {

// Turns the steps of one nvcc call into actions.
class NvccCall {
 public:
  explicit NvccCall(StepRunner& runner);

  // All else can be used once `then` runs.
  void list(std::function<void()> then);
  const NvccSteps& steps() const { return steps_; }
  // fatbinary's C file for no images.
  const std::string& empty_fatbin_source() const { return empty_fatbin_source_; }

  // Its files and its outputs are in /tmp.
  Action project_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                      const Strings& outputs) const;

  Action preprocess(const Strings& argv, const std::string& output) const;
  Action cudafe(const Blob& preprocessed) const;
  Action cicc(const NvccSteps::DevicePass& pass, const Blob& preprocessed) const;
  // Runs ptxas on the pass's PTX in `images`, and adds the cubins there.
  void assemble_ptx(const NvccSteps::DevicePass& pass, FileSet& images);
  Action fatbinary(FileSet images) const;

 private:
  Action toolkit_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                      const Strings& outputs) const;
  void read_steps(const Strings& listing);

  StepRunner& runner_;
  Toolchain toolkit_;
  NvccSteps steps_;
  Environment variables_;
  std::string empty_fatbin_source_;
};

}  // namespace kbuild
