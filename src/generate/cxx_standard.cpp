#include "generate/cxx_standard.hpp"

namespace kbuild {
namespace {

// nvcc also takes the standard as a word of its own, and in a list for the host's compiler.
constexpr const char* older_standard =
    R"((((-Xcompiler=|--compiler-options=)?(.*,)?--?std=)?(c|gnu)\+\+)(98|03|0x|1[147yz])(,.*)?)";

bool is_of_torch(const std::string& header) {
  return match(header, R"(\*|(torch|ATen|c10|caffe2)/.*)") &&
         !match(header, "torch/(headeronly|csrc/stable|csrc/inductor/aoti_torch/c)/.*");
}

}  // namespace

bool needs_newer_standard(const Project& project, const Variant& variant, const std::string& source,
                          const Strings& flags) {
  const auto is_older = [](const std::string& flag) {
    return flag.contains("++") && match(flag, older_standard);
  };
  return built_against(variant.framework) == Framework::torch &&
         variant.target.release.version >= Version(2, 14) && std::ranges::any_of(flags, is_older) &&
         std::ranges::any_of(project.includes->possible_includes({source}, flags), is_of_torch);
}

Strings with_newer_standard(Strings flags) {
  for (std::string& flag : flags) {
    if (const auto parts = match(flag, older_standard)) {
      flag = parts->front() + "20" + parts->back();
    }
  }
  return flags;
}

}  // namespace kbuild
