#pragma once

#include <span>
#include <string_view>

namespace kbuild {

// A file of catalog/ or templates/, embedded in the program under its path in the repository.
struct Resource {
  std::string_view path;
  std::string_view bytes;
};

std::span<const Resource> all_resources();
std::string_view resource(std::string_view path);

std::string_view kbuild_version();

}  // namespace kbuild
