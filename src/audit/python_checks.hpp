#pragma once

#include "audit/finding.hpp"
#include "spec/project.hpp"
#include "toolchain/host.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {

// A kernel's Python package, in a project or in a built variant.
struct PythonPackage {
  fs::path folder;     // As the user would write it.
  std::string prefix;  // The package's path in that folder, with a final '/', or empty.
  std::string module;
  FileSet files;
  bool is_built = false;
  bool is_extension = false;  // It is then imported under its own names.
  Strings unshipped;          // Files beside those that do not ship.
  Strings left_out;           // Those of them that would, if git tracked them.
  FileSet compiled;           // The sources or libraries that may define operators.
  Strings depends;            // As python-depends names them.
  std::string framework;  // The Python package that it is written for: "torch", "tvm-ffi", "mlx".
};

PythonPackage package_of(const Project& project);

// Reads the package with Python's own parser, in the sandbox, and runs none of it. `python` is any
// toolchain with the base layer.
Findings check_python(const Host& host, const Toolchain& python, const PythonPackage& package);

// The same with an interpreter of the host's, for a machine that has no toolchain or no sandbox.
// Throws if it is older than 3.10.
Findings check_python(const Host& host, const fs::path& python, const PythonPackage& package);

}  // namespace kbuild
