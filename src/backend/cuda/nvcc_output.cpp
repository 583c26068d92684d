#include "backend/cuda/nvcc_output.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backend/step_list.hpp"

namespace kbuild {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

// A raw string can hold lines that look like directives. This errs towards too late.
std::size_t end_of_raw_strings(std::string_view text) {
  constexpr std::size_t longest_delimiter = 16;
  std::size_t end = 0;
  for (std::size_t at = text.find("R\""); at != nowhere; at = text.find("R\"", at + 1)) {
    const std::string_view head = text.substr(at + 2, longest_delimiter + 1);
    const std::size_t length = head.find_first_of("() \\\n");
    if (length != nowhere && head[length] == '(') {
      const std::size_t close = text.find(fmt::format("){}\"", head.substr(0, length)), at);
      end = std::max(end, close == nowhere ? 0 : close);
    }
  }
  return end;
}

}  // namespace

std::string prepared_host_source(std::string_view text) {
  constexpr std::string_view opening = "\n#if 0\n";
  std::string kept;
  std::size_t from = 0;
  for (std::size_t at = text.find(opening, end_of_raw_strings(text)); at != nowhere;
       at = text.find(opening, at + 1)) {
    const std::size_t start = at + opening.size();
    const std::size_t end = text.find("\n#endif\n", start);
    const std::string_view block = text.substr(at + 1, end - at - 1);
    if (end != nowhere && !block.contains("\n#if") && !block.contains("\n#el")) {
      kept.append(text.substr(from, start - from));
      kept.append(static_cast<std::size_t>(std::ranges::count(block, '\n')) - 1, '\n');
      from = end;
    }
  }
  return replace_all(kept.append(text.substr(from)), "{ ::cudaLaunchKernel(0, 0, 0, 0, 0, 0);}\n",
                     fmt::format("{{ __asm__(\"{}\");}}\n", missing_kernel_mark));
}

std::string with_lambda_calls_marked(std::string_view host_source) {
  const std::string call = "return __nv_hdl_helper<";
  const std::string mark = fmt::format(
      R"(static const char kbuild_mark[] __attribute__((used)) = "{}"; )", lambda_call_mark);
  if (!host_source.contains("__nv_hdl_create_wrapper_t<")) {
    return std::string(host_source);  // The host gets no body of a lambda for the device alone.
  }
  return host_source.contains(call) ? replace_all(host_source, call, mark + call)
                                    : fmt::format("{}\n{}\n", host_source, mark);
}

std::string deferred_fatbin_source(std::string_view empty, const std::string& fatbin) {
  constexpr std::string_view label = "\"fatbinData:\\n\"\n";
  const std::size_t start = empty.find(label);
  const std::size_t end = empty.find(R"(".text\n")", start);
  if (end == nowhere) {
    throw NotUnderstood("its fat binary is embedded in an unknown way");
  }
  return fmt::format("{}\".incbin \\\"{}\\\"\\n\"\n{}", empty.substr(0, start + label.size()),
                     fatbin, empty.substr(end));
}

}  // namespace kbuild
