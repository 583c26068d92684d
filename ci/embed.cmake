# Writes OUTPUT, a C++ source that holds FILES under their paths relative to ROOT.

set(entries "")
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH path "${ROOT}" "${file}")
  file(READ "${file}" hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
  string(APPEND entries "    Resource{\"${path}\", \"${bytes}\"sv},\n")
endforeach()

file(WRITE "${OUTPUT}" "#include <array>

#include \"support/resources.hpp\"

namespace kbuild {

using namespace std::string_view_literals;

constexpr std::array resources{
${entries}};

std::span<const Resource> all_resources() { return resources; }

std::string_view kbuild_version() { return \"${VERSION}\"; }

}  // namespace kbuild
")
