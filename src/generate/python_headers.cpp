#include "generate/python_headers.hpp"

namespace kbuild {
namespace {

// A star stands for a name that a macro gives. Python's other headers need Python.h first, but for
// the two with its version and its configuration.
constexpr const char* leads_to_python =
    R"(\*|(.*/)?(Python|patchlevel|pyconfig)\.h|(.*/)?(pybind11|torch|caffe2|functorch)/.*)";

// Of Torch's own, these are known not to. Neither does anything in ATen or c10.
constexpr const char* stays_clear =
    R"(torch/((all|cuda|custom_class|library|script|types|version|serialize/tensor)\.h|)"
    R"((headeronly|csrc/stable|csrc/inductor/aoti_torch/c)/.*))";

}  // namespace

bool may_include_python(const Project& project, const Variant& variant, const std::string& source,
                        const Strings& flags) {
  // Nothing is known of a header library of the author's.
  return !variant.own_libraries.empty() ||
         std::ranges::any_of(project.includes->possible_includes({source}, flags),
                             [](const std::string& path) {
                               return match(path, leads_to_python) && !match(path, stays_clear);
                             });
}

}  // namespace kbuild
