#include "lean/device_parts.hpp"
#include "lean/selector.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr std::string_view no_word = "?";

// A device unit: the kernels with what they can reach, and no host code. It goes further than lean
// headers, whose argument holds for the rest.
// - The author's host code goes by the same rules as a library's. All that it gives a device pass
//   is which kernels to instantiate, and kernel_roots() says that in its place. It could also
//   instantiate a device variable, so a template of one rules a unit out.
// - So no host function needs its body, not even a template.
// - A library's function that deduces from a class which nothing names cannot be selected. A host
//   function that takes such a class can, through a conversion, but device code that calls it is
//   invalid. Either leaves only its name. Once the author's kept code may ask about a call and
//   make none, as a trait or a concept does, such a host function stays.
// - The compiler's own prelude stays whole. Its words count only where it would have stayed by
//   name.
// That nothing names host code does not show that it is idle. So a unit is used only after it gave
// the same code as the longer way for the same host code, and names matter only for what the device
// bodies, which may have changed since, can look up.
class UnitSelector final : public Selector {
 public:
  using Selector::Selector;

 private:
  bool in_prelude(const Declaration& one) const { return one.end <= text().prelude_end; }

  bool may_go(const Preprocessed::Token& token) const override {
    return !token.text.starts_with(unit_prefix);
  }

  // The roots must be all that instantiates a kernel. Otherwise they would keep one that an edit
  // has dropped. And a kernel's local variable `table` would change the kernels' order, by bringing
  // in the host's `auto table = &k<2>;`.
  void require_kernels_chosen_by_roots(const std::vector<Fate>& fates) const {
    WordSet kernels;
    WordSet library_kernels;  // A library cannot name the author's.
    for (const Declaration& one : all()) {
      if (one.is_template && one.kind == Kind::function && own_marks(text(), one).kernel) {
        kernels.insert(one.names.begin(), one.names.end());
        if (!is_authors(one)) {
          library_kernels.insert(one.names.begin(), one.names.end());
        }
      }
    }
    for (std::size_t i = 1; i < all().size(); ++i) {
      const Declaration& one = all()[i];
      const bool is_roots = std::ranges::any_of(
          one.names, [](std::string_view name) { return name.starts_with(unit_prefix); });
      if (fates[i] != Fate::kept || one.kind == Kind::scope || is_roots) {
        continue;
      }
      const Marks marks = own_marks(text(), one);
      const std::size_t start = marks.kernel ? head_end(one) : one.begin;
      for (std::size_t at = start; at < own_end(one); ++at) {
        // Device code has variables of such names, and must give a kernel its arguments.
        if ((is_authors(one) ? kernels : library_kernels).contains(text().at(at)) &&
            (text().at(at + 1) == "<" || (!marks.device && !marks.kernel))) {
          throw Unprovable("its device code leads to code that instantiates a kernel");
        }
      }
    }
  }

  bool may_start_unevaluated_call(std::size_t token, const Declaration& one) const override {
    return text().tokens[token].origin == TextOrigin::author &&
           (returns_deduced_type(token, one) || may_ask_about_call(token) ||
            is_call_in_host_value(token, one));
  }

  // A kernel's local `threads` keeps the host's `int threads = pick({4, 2});`, which a device
  // pass parses and never runs. A default argument is the same.
  bool is_call_in_host_value(std::size_t token, const Declaration& one) const {
    if (!text().tokens[token].is_word || text().at(token + 1) != "(" ||
        (one.kind != Kind::variable && !is_for_host_alone(one))) {
      return false;
    }
    bool is_in_value = false;
    for (std::size_t at = one.begin; at < token; ++at) {
      if (text().at(at) == "constexpr") {
        return false;
      }
      is_in_value = is_in_value || is_one_of(text().at(at), {"=", "{"});
    }
    return is_in_value;
  }

  // A library's trait, such as std::invoke_result, can ask what a host function or lambda returns.
  bool returns_deduced_type(std::size_t token, const Declaration& one) const {
    if (text().at(token) != "return") {
      return false;
    }
    const Marks marks = own_marks(text(), one);
    return one.kind != Kind::function ||
           (head_has(text(), one, {"auto"}) && !marks.kernel && (marks.host || !marks.device));
  }

  // Only operands such as `T`, `*p`, `tile.rows[0]` and `Tile<T, 4>` surely hold none.
  bool may_ask_about_call(std::size_t token) const {
    const std::string_view word = text().at(token);
    if (!is_one_of(word, {"requires", "sizeof", "decltype", "__decltype", "noexcept", "typeid",
                          "typeof", "__typeof", "__typeof__", "__alignof__"})) {
      return false;
    }
    if (text().at(token + 1) != "(" || word == "requires") {
      return word != "noexcept" && text().at(token + 1) != "...";
    }
    int angles = 0;
    for (std::size_t at = token + 2; at < text().tokens[token + 1].closing; ++at) {
      const std::string_view part = text().at(at);
      angles += static_cast<int>(part == "<") - static_cast<int>(part == ">");
      const bool is_pointer = part == "*" && (at == token + 2 || text().at(at + 1) == ")");
      if (!text().tokens[at].is_word && !parse_unsigned(part) && !is_pointer &&
          !is_one_of(part, {"::", "<", ">", ",", ".", "[", "]"})) {
        return true;
      }
    }
    return angles != 0;
  }

  // The author's device code stays even if nothing uses it yet, so that its errors show.
  void pin_what_is_emitted() override {
    if (forces_host_device(text())) {
      throw Unprovable("a pragma makes that device code too");
    }
    for (std::size_t i = 1; i < all().size(); ++i) {
      const Declaration& one = all()[i];
      if (one.kind == Kind::scope) {
        continue;
      }
      if (is_authors(one) && one.is_template && one.kind != Kind::function && !has_members(one) &&
          own_marks(text(), one).device) {
        throw Unprovable("that can instantiate a template of a device variable");
      }
      if (in_prelude(one)) {
        pin(i, false);
      } else if (is_authors(one) && one.kind == Kind::function) {
        const Marks marks = own_marks(text(), one);
        pin(i, is_pinned(i) || marks.device || marks.kernel);
      } else if ((!one.is_template || one.kind == Kind::unknown) &&
                 !all()[one.parent].is_template && is_emitted_for_device(one)) {
        pin(i);
      }
    }
  }

  Fate fate_when_needed(std::size_t index) const override {
    const Declaration& one = all()[index];
    if (!is_for_host_alone(one)) {
      return Fate::kept;
    }
    TokenCursor head(text(), one.begin, one.end);
    head.take("extern");
    const bool instantiates = head.take("template") && head.peek() != "<";
    return instantiates ? Fate::dropped : without_body(one);
  }

  Reach reach_of(std::size_t token) const override { return reach_by_neighbours(token); }

  std::string_view lacking_type(std::size_t index) const override {
    const Declaration& one = all()[index];
    // Otherwise a wrapper named like a word of Torch's, such as add, would bring in all of Tensor.
    const bool is_authors_wrapper = is_authors(one) && in_namespace(one) && !one.is_template &&
                                    !one.names.empty() && is_for_host_alone(one);
    if (!may_wait_for_types(one) && !is_authors_wrapper) {
      return {};
    }
    // Such as `1s`, which fails to compile without its operator.
    const bool is_standard_literal =
        one.operator_name.starts_with('"') && !one.operator_name.contains('_');
    if (is_standard_literal || (in_prelude(one) && one.kind == Kind::unknown && !one.is_template)) {
      return no_word;
    }
    // A library's trait can find the author's function by its arguments, whatever they are called.
    const auto parameter = std::ranges::find_if(one.parameter_types, [&](std::string_view word) {
      return !is_spelled(word) && names_a_type(word) && !(is_authors_wrapper && is_alias(word));
    });
    return parameter != one.parameter_types.end() && is_for_host_alone(one) &&
                   !is_spelled(unevaluated_call)
               ? *parameter
               : lacking_exact_type(one);
  }

  void adjust(std::vector<Fate>& fates) const override {
    require_kernels_chosen_by_roots(fates);
    for (std::size_t i = 1; i < all().size(); ++i) {
      if (in_prelude(all()[i])) {
        fates[i] = Fate::kept;
      }
    }
  }
};

}  // namespace

std::unique_ptr<Selector> unit_selector(const Preprocessed& text,
                                        const std::vector<Declaration>& all) {
  return std::make_unique<UnitSelector>(text, all);
}

}  // namespace kbuild
