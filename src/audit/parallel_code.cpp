#include "audit/parallel_code.hpp"

#include <fmt/format.h>

#include <span>

#include "support/cxx_tokens.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

// Takes the last name before a parenthesis for that of the function whose brace follows.
class FunctionTracker {
 public:
  void pass(std::string_view previous, std::string_view token) {
    if (braces_ > 0 || (token == "{" && !name_.empty())) {
      braces_ += static_cast<int>(token == "{") - static_cast<int>(token == "}");
      name_ = braces_ > 0 ? name_ : "";
    } else if (token == "(") {
      name_ = parentheses_++ == 0 ? previous : name_;
    } else if (token == ")") {
      --parentheses_;
    } else if (token == ";" || token == "namespace" || token == "struct") {
      name_ = "";
    }
  }

  std::string function() const { return std::string(braces_ > 0 ? name_ : ""); }

 private:
  std::string_view name_;
  int braces_ = 0;
  int parentheses_ = 0;
};

std::string_view text_at(std::span<const Token> tokens, std::size_t index) {
  return index < tokens.size() ? tokens[index].text : "";
}

bool is_torch(std::string_view name) { return name == "at" || name == "torch"; }

// torch::stable::parallel_for does not count: it runs inside Torch.
bool calls_torch_loop(std::span<const Token> tokens, std::size_t at, bool sees_torch_names) {
  const std::string_view before = text_at(tokens, at - 1);
  return (tokens[at].text == "parallel_for" || tokens[at].text == "parallel_reduce") &&
         (before == "::" ? is_torch(text_at(tokens, at - 2))
                         : sees_torch_names && before != "." && before != "->");
}

// Vectorising directives start no thread.
bool starts_directive(std::span<const Token> tokens, std::size_t at, std::string_view source) {
  const std::string_view word = tokens[at].text;
  if (word == "_Pragma") {
    // Tokens leave out what a literal holds.
    return match(source.substr(static_cast<std::size_t>(word.begin() - source.begin()), 60),
                 R"(_Pragma *\( *([A-Za-z_]+\( *|" *)omp (parallel|for|task|sections).*)")
        .has_value();
  }
  return word == "pragma" && text_at(tokens, at + 1) == "omp" &&
         text_at(tokens, at + 2) != "simd" && text_at(tokens, at + 2) != "declare";
}

}  // namespace

std::optional<ParallelCode> find_parallel_code(std::string_view source) {
  if (!source.contains("parallel_") && !(source.contains("ragma") && source.contains("omp "))) {
    return std::nullopt;
  }
  const std::vector<Token> tokens = cxx_tokens(source);
  std::optional<ParallelCode> code;
  FunctionTracker tracker;
  bool sees_torch_names = false;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const std::string_view word = tokens[at].text;
    tracker.pass(text_at(tokens, at - 1), word);
    sees_torch_names |= word == "namespace" && is_torch(text_at(tokens, at + 1)) &&
                        text_at(tokens, at + 3) != "stable";
    const bool is_loop = calls_torch_loop(tokens, at, sees_torch_names);
    if (is_loop || starts_directive(tokens, at, source)) {
      if (!code) {
        code = {.what = is_loop ? fmt::format("at::{}", word) : "#pragma omp",
                .line = tokens[at].line};
      }
      code->functions.insert(tracker.function());
    } else if (code && !tracker.function().empty() && code->functions.contains(std::string(word))) {
      code->functions.insert(tracker.function());
    }
  }
  return code;
}

}  // namespace kbuild
