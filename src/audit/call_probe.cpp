#include "audit/call_probe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "backend/backend.hpp"

namespace kbuild {
namespace {

// A mark stands among the instructions, so its length is a multiple of theirs.
std::string mark_of(std::size_t number) { return fmt::format("kbuild{:010}", number); }

// Before C++20, a constexpr function can hold assembly only inside a lambda.
constexpr std::string_view marking = R"(
#ifdef __HIP_DEVICE_COMPILE__
if (!__builtin_is_constant_evaluated()) {{ [] {{ __asm__ volatile(".ascii \"{}\""); }}(); }}
#endif
)";

}  // namespace

std::set<SourceOffset> called_on_the_gpu(const FileSet& sources, std::set<SourceOffset> functions,
                                         const BuildLibrary& build) {
  if (functions.empty()) {
    return functions;
  }
  FileSet marked = sources;
  std::map<SourceOffset, std::string> marks;
  // From the end, so that the offsets still hold.
  for (const SourceOffset& function : functions | std::views::reverse) {
    const std::string& mark = marks.emplace(function, mark_of(marks.size())).first->second;
    Blob& file = marked.at(function.file);
    file = Blob(with_line_feeds(file.read()).insert(function.offset, fmt::format(marking, mark)));
  }
  const std::optional<Blob> built = build(marked);
  if (!built) {
    return functions;
  }
  std::set<SourceOffset> called;
  const ElfFile library(*built);
  for (const DeviceImage& image : rocm_rules().read_images(library)) {
    const std::string code = image.code();
    for (const auto& [function, mark] : marks) {
      if (code.contains(mark)) {
        called.insert(function);
      }
    }
  }
  return called;
}

}  // namespace kbuild
