#include "audit/capture_lint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

using Tokens = std::span<const Token>;

// Names are without their "cuda" or "hip".
constexpr std::array synchronizing{"DeviceSynchronize", "ThreadSynchronize", "StreamSynchronize",
                                   "EventSynchronize"};
constexpr std::array copying{"Memcpy",           "Memcpy2D",   "Memcpy3D",   "MemcpyToSymbol",
                             "MemcpyFromSymbol", "MemcpyDtoH", "MemcpyHtoD", "MemcpyWithStream"};
constexpr std::array allocating{"Malloc",   "MallocHost", "MallocManaged", "MallocPitch",
                                "Malloc3D", "HostAlloc",  "HostMalloc",    "Free",
                                "FreeHost", "HostFree"};

// Each with the position of its stream argument.
constexpr std::array<std::pair<std::string_view, std::size_t>, 8> taking_a_stream{
    {{"LaunchKernelGGL", 4},
     {"LaunchKernel", 5},
     {"LaunchCooperativeKernel", 5},
     {"MemcpyAsync", 4},
     {"Memcpy2DAsync", 7},
     {"MemsetAsync", 3},
     {"Memset", 3},
     {"Memset2D", 5}}};

// The arguments that follow an opening mark, up to `close`. Nothing if a macro hides their number.
std::optional<std::vector<std::string>> arguments_in(Tokens tokens, std::string_view close) {
  std::vector<std::string> arguments(1);
  int depth = 0;
  for (const Token& token : tokens) {
    if (depth == 0 && token.text == close) {
      return arguments;
    }
    if (token.text == "__VA_ARGS__" || (depth == 0 && token.text == ";")) {
      break;
    }
    depth += static_cast<int>(token.text == "(" || token.text == "[" || token.text == "{");
    depth -= static_cast<int>(token.text == ")" || token.text == "]" || token.text == "}");
    if (depth == 0 && token.text == ",") {
      arguments.emplace_back();
    } else {
      arguments.back() += token.text;
    }
  }
  return std::nullopt;
}

bool lacks_stream(Tokens tokens, std::string_view close, std::size_t position) {
  const auto arguments = arguments_in(tokens, close);
  // A launch has at least a grid and a block, so a single argument is a macro.
  if (!arguments || arguments->size() < 2) {
    return false;
  }
  return position >= arguments->size() ||
         match(
             arguments->at(position),
             R"((\((cuda|hip)Stream_t\))?(0|NULL|nullptr|(cuda|hip)Stream(Default|Legacy|PerThread)))");
}

std::string_view without_runtime_prefix(std::string_view name) {
  if (name.starts_with("cuda")) {
    return name.substr(4);
  }
  return name.starts_with("hip") ? name.substr(3) : "";
}

Finding warning(const char* check, const std::string& message) {
  return {.check = check, .severity = Severity::warning, .message = message};
}

// `rest` follows the opening parenthesis.
std::optional<Finding> judge_runtime_call(std::string_view name, Tokens rest) {
  const std::string_view call = without_runtime_prefix(name);
  if (contains(synchronizing, call) || name == "device_synchronize") {
    return warning("capture-synchronize", fmt::format("{} waits for the GPU", name));
  }
  if (contains(copying, call)) {
    return warning("capture-blocking-copy", fmt::format("{} is a blocking copy", name));
  }
  if (contains(allocating, call)) {
    return warning("capture-raw-allocation",
                   fmt::format("{} allocates or frees memory at once, not on a stream", name));
  }
  const auto* taker =
      std::ranges::find(taking_a_stream, call, [](const auto& e) { return e.first; });
  if ((taker != taking_a_stream.end() && lacks_stream(rest, ")", taker->second)) ||
      name == "getDefaultCUDAStream" || name == "getDefaultHIPStream") {
    return warning("capture-default-stream", fmt::format("{} uses the default stream", name));
  }
  return std::nullopt;
}

std::optional<Finding> judge(Tokens tokens, std::size_t at) {
  const auto text = [&](std::size_t index) {
    return index < tokens.size() ? tokens[index].text : "";
  };
  const std::string_view name = text(at);
  if (name == "<<<") {
    return text(at - 1) != "operator" && lacks_stream(tokens.subspan(at + 1), ">>>", 3)
               ? std::optional(warning("capture-default-stream",
                                       "this kernel is launched on the default stream"))
               : std::nullopt;
  }
  const bool is_method = text(at - 1) == "." || text(at - 1) == "->";
  const bool has_no_arguments = text(at + 1) == "(" && text(at + 2) == ")";
  if (is_method) {
    const bool reads_back = (name == "item" && (has_no_arguments || text(at + 1) == "<")) ||
                            (name == "cpu" && has_no_arguments);
    return reads_back ? std::optional(
                            warning("capture-blocking-copy",
                                    fmt::format(".{}() blocks if the tensor is on the GPU", name)))
                      : std::nullopt;
  }
  if (name == "synchronize" && text(at - 2) == "cuda" && text(at + 1) == "(") {
    return warning("capture-synchronize", "cuda::synchronize waits for the GPU");
  }
  // After a type, it is being declared.
  const bool is_call =
      text(at + 1) == "(" && text(at - 1) != "define" && !text(at - 1).ends_with("Error_t");
  return is_call ? judge_runtime_call(name, tokens.subspan(at + 2)) : std::nullopt;
}

}  // namespace

Findings lint_capture(std::string_view text) {
  const std::vector<Token> tokens = cxx_tokens(text);
  Findings findings;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (auto finding = judge(tokens, at)) {
      finding->line = tokens[at].line;
      findings.push_back(std::move(*finding));
    }
  }
  return findings;
}

Findings check_capture(const Project& project) {
  std::set<std::string> paths;
  for (const Component& kernel : project.spec.kernels) {
    if (device_of(kernel.backend) == nullptr) {
      continue;
    }
    for (const Component* component : {&kernel, &project.spec.binding}) {
      for (const Entry& source : component->sources) {
        paths.insert(source.text);
      }
    }
  }
  Findings findings;
  for (const std::string& path : paths) {
    for (Finding& finding : lint_capture(project.sources.at(path).read())) {
      finding.file = path;
      finding.folder = project.shown_root;
      finding.without_torch = built_against(project.spec.framework) != Framework::torch;
      findings.push_back(std::move(finding));
    }
  }
  return findings;
}

}  // namespace kbuild
