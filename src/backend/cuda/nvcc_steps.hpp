#pragma once

#include "backend/step_list.hpp"

namespace kbuild {

// The steps of one nvcc call. All files are in /tmp, and are given by name.
//
// nvcc names a device pass's files after the whole list of architectures. Here they have fixed
// names, so that the pass is the same whatever else is built.
struct NvccSteps {
  static constexpr const char* device_source = "device.cpp1.ii";
  static constexpr const char* device_ptx = "device.ptx";
  static constexpr const char* device_stub = "device.cudafe1.stub.c";
  static constexpr const char* device_cubin = "device.cubin";
  static constexpr const char* module_id = "module_id";

  struct Assembly {
    Strings ptxas;
    std::string cubin;  // As fatbinary expects it. Empty if ptxas only checks the PTX.
  };

  struct DevicePass {
    Strings preprocess;
    Strings cicc;     // Finds the module id by itself, so it need not wait for cudafe++.
    std::string ptx;  // As fatbinary expects it.
    std::vector<Assembly> assemblies;
  };

  Strings preprocess;
  std::string preprocessed;
  Strings cudafe;
  std::string host_source;  // Includes `stub`, which includes `fatbin_source`.
  std::string stub;         // From the last device pass.
  std::vector<DevicePass> passes;
  Strings fatbinary;  // Writes `fatbin` alone.
  std::string fatbin;
  std::string fatbin_source;
  Strings host_compile;
};

// From the commands that `nvcc --dryrun --keep --keep-dir /tmp` lists.
NvccSteps read_nvcc_steps(StepList list);

}  // namespace kbuild
