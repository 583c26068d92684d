#include "support/resources.hpp"

#include <fmt/format.h>

#include "support/error.hpp"

namespace kbuild {

std::string_view resource(std::string_view path) {
  for (const Resource& candidate : all_resources()) {
    if (candidate.path == path) {
      return candidate.bytes;
    }
  }
  throw Error(fmt::format("{} is not embedded in this kbuild", path));
}

}  // namespace kbuild
