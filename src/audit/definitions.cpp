#include "audit/definitions.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>

namespace kbuild {
namespace {

using Choices = std::initializer_list<std::string_view>;

std::string_view text_at(BranchTokens tokens, std::size_t at) {
  return at < tokens.size() ? tokens[at].text : "";
}

bool is_word(std::string_view text) {
  return !text.empty() &&
         (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '_');
}

bool has_any(BranchTokens tokens, Choices texts) {
  return std::ranges::any_of(tokens,
                             [&](const auto& token) { return contains(texts, token.text); });
}

// Just after the bracket that closes the one at `at`, or else the end.
std::size_t after_closing(BranchTokens tokens, std::size_t at, std::string_view closing) {
  const std::string_view opening = tokens[at].text;
  for (int depth = 0; at < tokens.size(); ++at) {
    depth +=
        static_cast<int>(tokens[at].text == opening) - static_cast<int>(tokens[at].text == closing);
    if (depth == 0) {
      return at + 1;
    }
  }
  return at;
}

// `head` is all from the last declaration up to a brace. Gives nothing unless it starts a function.
std::optional<std::size_t> function_name_in(BranchTokens head) {
  if (const auto keyword = std::ranges::find(head, "operator", &BranchToken::text);
      keyword != head.end()) {
    return static_cast<std::size_t>(keyword - head.begin());
  }
  std::optional<std::size_t> name;
  std::optional<std::size_t> word;
  int angles = 0;
  for (std::size_t at = 0; at < head.size(); ++at) {
    const std::string_view text = head[at].text;
    if (text == "(") {
      name = angles == 0 && word ? word : name;
      at = after_closing(head, at, ")") - 1;
    } else if (text == "<" || text == ">" || text == ">>>") {
      angles = std::max(0, text == "<" ? angles + 1 : angles - static_cast<int>(text.size()));
    } else if (angles == 0 && contains(Choices{"class", "struct", "namespace", "="}, text)) {
      word = name = std::nullopt;
    } else if (angles == 0 && (text == "->" || text == ":") && name) {
      break;
    } else if (angles == 0) {
      const bool is_keyword = contains(Choices{"noexcept", "alignas", "__align__", "__attribute__",
                                               "__launch_bounds__", "decltype"},
                                       text);
      word = is_word(text) && !is_keyword ? std::optional(at) : std::nullopt;
    }
  }
  return name;
}

// Whether the brace after `head` starts a member's value, as in "Tile() : sum{0} {}".
bool ends_with_member(BranchTokens head, std::size_t name) {
  return has_any(head.subspan(name), {":"}) &&
         (is_word(head.back().text) || head.back().text == ">");
}

void add_lambdas(BranchTokens body, std::vector<Definition>& found) {
  for (std::size_t at = 2; at < body.size(); ++at) {
    if (body[at].text != "[" || text_at(body, at + 1) == "[" ||
        !contains(Choices{"=", "(", ",", "return"}, body[at - 1].text)) {
      continue;
    }
    std::size_t open = at;
    while (open < body.size() && !contains(Choices{"{", ";"}, body[open].text)) {
      ++open;
    }
    if (text_at(body, open) == "{") {
      found.push_back({.name = body[at - 1].text == "=" ? body[at - 2].text : "a lambda",
                       .branch = body[at].branch,
                       .head = body.subspan(at, open - at),
                       .body = body.subspan(open, after_closing(body, open, "}") - open),
                       .is_function = true});
    }
  }
}

// Such as "const float* x = ...", "Tile<4> t" or "auto [a, b] = ...".
bool is_declaration(BranchTokens statement) {
  if (contains(Choices{"using", "typedef", "const", "constexpr", "auto", "static_assert"},
               statement.front().text)) {
    return true;
  }
  std::size_t at = 1;
  while (text_at(statement, at) == "::" || text_at(statement, at) == "<") {
    at = text_at(statement, at) == "<" ? after_closing(statement, at, ">") : at + 2;
  }
  while (text_at(statement, at) == "*" || text_at(statement, at) == "&") {
    ++at;
  }
  return is_word(statement.front().text) && is_word(text_at(statement, at)) &&
         !contains(Choices{"asm", "__asm__", "delete", "goto", "return", "throw"},
                   statement.front().text);
}

// The template has named its outputs if a literal follows its first colon.
bool is_assembly_with_output(BranchTokens statement) {
  const auto colon = std::ranges::find_if(
      statement, [](const BranchToken& token) { return token.text.starts_with(':'); });
  return has_any(statement, {"asm", "__asm__"}) && statement.end() - colon > 1 &&
         colon->text == ":" && colon[1].text == "\"\"";
}

bool is_atomic_operation(const BranchToken& token) {
  return token.text.starts_with("atomic") || token.text.starts_with("unsafeAtomic");
}

// In assembly, a store has an address and a value. A prefetch or a wait has at most one operand.
bool is_store(BranchTokens statement) {
  const auto operands =
      std::ranges::count_if(statement | std::views::pairwise, [](const auto& two) {
        return std::get<0>(two).text == R"("")" && std::get<1>(two).text == "(";
      });
  return (has_any(statement, {"asm", "__asm__"}) && operands > 1) ||
         has_any(statement, {"__stcs", "__stcg", "__stwb", "__stwt", "memcpy_async",
                             "__pipeline_memcpy_async", "store_matrix_sync"});
}

// What an author writes in a branch for other GPUs, such as `return 64` or `int old = add(x)`.
bool is_fallback(BranchTokens statement) {
  if (statement.front().branch->cuda_only() == nullptr ||
      statement.front().branch->presence == Presence::absent) {
    return false;
  }
  if (statement.front().text == "return") {
    return std::ranges::any_of(statement, [](const BranchToken& token) {
      return match(token.text, "[0.]*[1-9].*").has_value();
    });
  }
  const auto equals = std::ranges::find(statement, "=", &BranchToken::text);
  return std::adjacent_find(equals, statement.end(), [](const auto& one, const auto& next) {
           return is_word(one.text) && next.text == "(";
         }) != statement.end();
}

void add_effects(BranchTokens statement, Effects& effects) {
  const std::string_view first = statement.front().text;
  const bool is_check = first == "TORCH_CHECK" && text_at(statement, 2) != "false";
  const bool stops =
      !is_check && has_any(statement.first(1), {"assert", "CUDA_KERNEL_ASSERT", "TORCH_CHECK",
                                                "throw", "abort", "__trap", "__builtin_trap"});
  const bool is_atomic = std::ranges::any_of(statement, &is_atomic_operation);
  // Such as `return 0` or `return cudaGetLastError()`.
  const bool is_constant = std::ranges::none_of(statement, [](const BranchToken& token) {
    return is_word(token.text) &&
           !match(token.text,
                  "return|true|false|(cuda|hip)(Success|GetLastError|PeekAtLastError)|"
                  "C10_CUDA_KERNEL_LAUNCH_CHECK|(C10|AT)_CUDA_CHECK");
  });
  const bool returns_this =
      std::ranges::equal(statement, Choices{"return", "*", "this"}, {}, &BranchToken::text);
  const bool is_idle = is_check || stops || is_constant || returns_this ||
                       is_declaration(statement) ||
                       (first == "(" && text_at(statement, 1) == "void" && statement.size() == 4) ||
                       has_any(statement.first(1), {"break", "continue", "printf", "__syncthreads",
                                                    "__syncwarp", "__builtin_unreachable"});
  effects.stops |= stops;
  effects.launch |= has_any(statement, {"<<<", "cudaLaunchKernel", "hipLaunchKernelGGL"});
  effects.any |= is_atomic || !is_idle || is_fallback(statement);
  effects.result |=
      is_atomic || (!is_idle && (first == "return" || has_any(statement, {"="}) ||
                                 is_assembly_with_output(statement) || is_store(statement)));
}

}  // namespace

std::vector<Definition> definitions_in(BranchTokens tokens) {
  std::vector<Definition> found;
  std::string_view last_class;
  std::size_t start = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const std::string_view text = tokens[at].text;
    if (text != "{" && text != "}" && text != ";") {
      continue;
    }
    const BranchTokens head = tokens.subspan(start, at - start);
    const auto equals = std::ranges::find(head, "=", &BranchToken::text);
    const auto name = text == "{" ? function_name_in(head) : std::nullopt;
    if (name && ends_with_member(head, *name)) {
      at = after_closing(tokens, at, "}") - 1;
      continue;
    }
    if (name) {
      const bool is_functor = std::ranges::contains_subrange(head, Choices{"operator", "(", ")"},
                                                             {}, &BranchToken::text);
      const std::size_t end = after_closing(tokens, at, "}");
      found.push_back({.name = is_functor ? last_class : head[*name].text,
                       .branch = head[*name].branch,
                       .head = head,
                       .body = tokens.subspan(at, end - at),
                       .is_function = true,
                       .is_template = has_any(head, {"template"}),
                       .is_kernel = has_any(head, {"__global__"})});
      add_lambdas(found.back().body, found);
      at = end - 1;
    } else if (text == "{") {
      for (std::size_t i = 0; i < head.size(); ++i) {
        last_class =
            has_any(head.subspan(i, 1), {"struct", "class"}) ? text_at(head, i + 1) : last_class;
      }
    } else if (text == ";" && equals != head.end() && equals != head.begin()) {
      found.push_back(
          {.name = equals[-1].text, .branch = equals[-1].branch, .body = {equals + 1, head.end()}});
    }
    start = at + 1;
  }
  return found;
}

Effects effects_of(BranchTokens body) {
  Effects effects;
  for (std::size_t at = 0; at < body.size();) {
    const std::string_view text = body[at].text;
    if (contains(Choices{"if", "for", "while"}, text)) {
      at += text_at(body, at + 1) == "constexpr" ? 2U : 1U;
      const std::size_t end = text_at(body, at) == "(" ? after_closing(body, at, ")") : at;
      effects.any |= std::ranges::any_of(body.subspan(at, end - at), &is_atomic_operation);
      at = end;
    } else if (contains(Choices{"else", "do", "{", "}", ";"}, text)) {
      ++at;
    } else {
      const auto end = std::ranges::find_if(body.subspan(at), [](const BranchToken& token) {
        return contains(Choices{"{", "}", ";"}, token.text);
      });
      const BranchTokens statement(body.subspan(at).begin(), end);
      add_effects(statement, effects);
      // As in "return {x, y};".
      effects.any |=
          text == "return" && text_at(body, at + 1) == "{" && text_at(body, at + 2) != "}";
      at += statement.size();
    }
  }
  return effects;
}

}  // namespace kbuild
