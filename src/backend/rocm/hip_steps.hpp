#pragma once

#include "backend/step_list.hpp"

namespace kbuild {

// The steps of one Clang call for HIP, with fixed names in /tmp in place of its random ones.
struct HipSteps {
  static constexpr const char* device_source = "device.hipi";
  static constexpr const char* device_object = "device.o";
  static constexpr const char* device_image = "device.out";
  static constexpr const char* bundle = "bundle.hipfb";

  struct DevicePass {
    Strings compile;
    Strings link;
    std::string image;  // As the bundler expects it.
  };

  std::vector<DevicePass> passes;
  Strings bundler;
  Strings host_compile;
};

// From the commands that `clang -###` lists.
HipSteps read_hip_steps(StepList list);

// A pass's compile as two commands. The first writes device_source.
Strings preprocessing(const Strings& compile);
Strings compiling_preprocessed(const Strings& compile);

}  // namespace kbuild
