#pragma once

#include <map>

#include "support/text.hpp"

namespace kbuild {

// The names that sources give to types with `using`, `typedef` and #define. Scopes and conditions
// are not followed, so a name with several meanings stays as it is.
class TypeAliases {
 public:
  // The text's line ends must be regular.
  void read(std::string_view text);
  std::string expanded(std::string type) const;

 private:
  void add(const std::string& name, const std::string& meaning);

  std::map<std::string, std::string, std::less<>> meanings_;  // Empty for one with several.
};

}  // namespace kbuild
