#pragma once

#include "porting/signatures.hpp"

namespace kbuild {

// What one m.def of a pybind11 module says.
struct BoundFunction {
  std::string name;
  std::string function;  // As it is written there, with its namespace.
  std::vector<std::pair<std::string, std::string>> arguments;  // From py::arg, with any default.
};

struct OperatorDraft {
  std::string wrapper;       // A function with the types that the dispatcher takes.
  std::string registration;  // Lines for the block of TORCH_LIBRARY.
  Strings decisions;
};

OperatorDraft draft_operator(const BoundFunction& bound, const Signature& signature);

}  // namespace kbuild
