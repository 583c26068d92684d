#pragma once

#include <optional>
#include <string>

#include "support/text.hpp"

namespace kbuild {

std::string without_parameters(const std::string& name);

// A kernel's demangled name, taken apart.
class KernelName {
 public:
  explicit KernelName(const std::string& name);

  // How likely it is that one kernel took the other's place. Another instance of the same template
  // counts most, and the more the fewer arguments differ; then one that was only renamed. Nothing
  // if they share neither name nor parameters.
  std::optional<std::size_t> likeness(const KernelName& other) const;

 private:
  std::string bare_;
  std::string parameters_;
  Strings words_;
};

}  // namespace kbuild
