#include "lean/device_parts.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace kbuild {
namespace {

std::string_view name_of(const Declaration& one) {
  return one.names.empty() ? one.operator_name : one.names.front();
}

std::string_view token_at(const Preprocessed& text, std::size_t index) {
  return index < text.tokens.size() ? text.tokens[index].text : "";
}

// Zero unless such a lambda starts at the cursor.
std::size_t body_of_wrapped_lambda(const Preprocessed& text, TokenCursor head) {
  if (head.peek() != "[" || is_one_of(head.peek(1), {"=", "&"})) {
    return 0;
  }
  head.step();
  const std::size_t attributes = head.at();
  while (head.skip_attribute()) {
  }
  if (!marks_in(text, attributes, head.at()).device || !head.take("(")) {
    return 0;
  }
  while (head.skip_attribute() || head.take("mutable")) {
  }
  if (!head.take("->")) {
    return 0;
  }
  while (head.peek() != "{") {
    if (head.done() || is_one_of(head.peek(), {"auto", "decltype", "requires"})) {
      return 0;
    }
    if (head.peek() != "<") {
      head.step();
    } else if (!head.skip_angles()) {
      return 0;
    }
  }
  return head.at();
}

void add_wrapped_lambdas(const Preprocessed& text, std::size_t opening,
                         std::vector<std::size_t>& bodies) {
  const bool is_in_parentheses = text.tokens[opening].text == "(";
  for (TokenCursor cursor(text, opening + 1, text.tokens[opening].closing); !cursor.done();
       cursor.step()) {
    // One in a local class or in a default argument gets no wrapper.
    if (is_one_of(cursor.peek(), {"struct", "class", "union"}) ||
        (is_in_parentheses && cursor.peek() == "=")) {
      return;
    }
    if (const std::size_t body = body_of_wrapped_lambda(text, cursor); body != 0) {
      bodies.push_back(body);
    } else if (is_one_of(cursor.peek(), {"(", "{"})) {
      add_wrapped_lambdas(text, cursor.at(), bodies);
    }
  }
}

}  // namespace

std::vector<std::size_t> wrapped_lambda_bodies(const Preprocessed& text,
                                               const Declaration& function) {
  std::vector<std::size_t> bodies;
  if (function.kind == Declaration::Kind::function && function.body != 0) {
    add_wrapped_lambdas(text, function.body, bodies);
  }
  return bodies;
}

DeviceFunctions::DeviceFunctions(const Preprocessed& text, const std::vector<Declaration>& all)
    : text_(text), forces_host_(std::ranges::any_of(text.directives, [](const auto& directive) {
        return directive.pragma().contains("force_cuda_host_device");
      })) {
  // One declaration for the host makes a function one for both.
  for (const Declaration& one : all) {
    if (one.kind != Declaration::Kind::function || one.body != 0 ||
        text.tokens[one.begin].origin != TextOrigin::author) {
      continue;
    }
    const Marks marks = own_marks(text, one);
    const bool instantiates =
        token_at(text, one.begin) == "template" && token_at(text, one.begin + 1) != "<";
    if (!instantiates && (marks.host || (!marks.device && !marks.kernel))) {
      declared_for_host_.insert(name_of(one));
    }
  }
}

bool DeviceFunctions::is_opaque_to_host(const Declaration& one) const {
  if (one.kind != Declaration::Kind::function) {
    return false;
  }
  const Marks marks = own_marks(text_, one);
  return marks.kernel || (marks.device && !marks.host && !forces_host_ &&
                          !declared_for_host_.contains(name_of(one)) &&
                          !head_has(text_, one, {"constexpr", "consteval", "auto"}));
}

std::vector<LineMarker> token_places(std::string_view source, const Preprocessed& text) {
  std::vector<LineMarker> places;
  places.reserve(text.tokens.size());
  LineMarker place;
  const char* counted = source.data();
  auto directive = text.directives.begin();
  for (const Preprocessed::Token& token : text.tokens) {
    for (; directive != text.directives.end() && directive->next_token == places.size();
         ++directive) {
      if (const auto marker = LineMarker::parse(directive->line)) {
        place = *marker;
        counted = directive->line.end() + 1;
      }
    }
    place.line += static_cast<std::size_t>(std::count(counted, token.text.begin(), '\n'));
    counted = token.text.begin();
    places.push_back(place);
  }
  return places;
}

std::optional<std::size_t> line_number_in(const Preprocessed& text, std::size_t token,
                                          const LineMarker& place) {
  std::string_view digits = token_at(text, token);
  if (digits.starts_with('"')) {
    digits = digits.substr(1, digits.size() - 2);
  }
  const auto number = parse_unsigned(digits);
  if (!number || *number < place.line || digits.starts_with('0')) {
    return std::nullopt;
  }
  const std::string_view name = place.file.substr(place.file.rfind('/') + 1);
  // Some of Torch's macros put the name in quotes once more.
  const auto is_file = [&](std::size_t at) {
    return token_at(text, at).ends_with(fmt::format(R"({}")", name)) ||
           token_at(text, at).ends_with(fmt::format(R"({}\"")", name));
  };
  std::size_t before = token - 1;
  while (is_one_of(token_at(text, before), {",", "(", "<", ">", "<<", "static_cast", "uint32_t",
                                            "__func__", "__FUNCTION__", "\":\""})) {
    --before;
  }
  const bool comes_first = token_at(text, token + 1) == "," && is_file(token + 2) &&
                           !parse_unsigned(token_at(text, token + 4));
  return is_file(before) || comes_first ? number : std::nullopt;
}

}  // namespace kbuild
