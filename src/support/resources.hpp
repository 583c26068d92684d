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

// A hash of all of src/, and so of every speed-up and all that it calls. It is part of a fast
// result's key, so that no result outlives a fault in the code that made it.
std::string_view speedups_digest();

}  // namespace kbuild
