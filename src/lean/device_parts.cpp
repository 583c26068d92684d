#include "lean/device_parts.hpp"

namespace kbuild {
namespace {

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
                         std::vector<DeviceBody>& bodies) {
  const bool is_in_parentheses = text.tokens[opening].text == "(";
  for (TokenCursor cursor(text, opening + 1, text.tokens[opening].closing); !cursor.done();
       cursor.step()) {
    // One in a local class or in a default argument gets no wrapper.
    if (is_one_of(cursor.peek(), {"struct", "class", "union"}) ||
        (is_in_parentheses && cursor.peek() == "=")) {
      return;
    }
    if (const std::size_t body = body_of_wrapped_lambda(text, cursor); body != 0) {
      bodies.push_back({.kind = DeviceBody::Kind::lambda, .opening = body});
    } else if (is_one_of(cursor.peek(), {"(", "{"})) {
      add_wrapped_lambdas(text, cursor.at(), bodies);
    }
  }
}

}  // namespace

bool has_device_body(const Preprocessed& text, const Declaration& one) {
  // Whether a constructor is empty decides if a device variable may have it. The host's object
  // holds a managed variable, also a local one.
  if (one.kind != Declaration::Kind::function || one.body == 0 ||
      marks_in(text, one.body, one.end).managed) {
    return false;
  }
  const Marks marks = own_marks(text, one);
  return marks.kernel || (marks.device && !marks.host && one.body + 2 < one.end &&
                          !head_has(text, one, {"constexpr", "consteval", "auto"}));
}

std::vector<DeviceBody> device_bodies(const Preprocessed& text,
                                      const std::vector<Declaration>& all) {
  const bool is_forced = forces_host_device(text);
  std::vector<DeviceBody> bodies;
  for (const Declaration& one : all) {
    if (one.kind != Declaration::Kind::function || one.body == 0) {
      continue;
    }
    const Marks marks = own_marks(text, one);
    if (has_device_body(text, one) && (marks.kernel || !is_forced)) {
      bodies.push_back(
          {.kind = marks.kernel ? DeviceBody::Kind::kernel : DeviceBody::Kind::function,
           .opening = one.body});
    } else if (marks.host || (!marks.device && !marks.kernel)) {
      add_wrapped_lambdas(text, one.body, bodies);
    }
  }
  return bodies;
}

bool forces_host_device(const Preprocessed& text) {
  return std::ranges::any_of(text.directives, [&](const Preprocessed::Directive& directive) {
    return directive.pragma().contains("force_cuda_host_device begin") &&
           directive.next_token < text.tokens.size() &&
           text.tokens[directive.next_token].origin == TextOrigin::author;
  });
}

}  // namespace kbuild
