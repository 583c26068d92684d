#include "lean/lean_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "lean/kernel_roots.hpp"
#include "lean/places.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

using Kind = Declaration::Kind;

// For each declaration, a number that all parts of one namespace share.
std::vector<std::size_t> namespace_numbers(const std::vector<Declaration>& all) {
  std::map<std::pair<std::size_t, Words>, std::size_t> known;
  std::vector<std::size_t> numbers(all.size(), 0);
  for (std::size_t i = 1; i < all.size(); ++i) {
    numbers[i] = i;
    if (all[i].kind == Kind::scope) {
      numbers[i] =
          known.try_emplace({numbers[all[i].parent], all[i].prerequisites}, i).first->second;
    }
  }
  return numbers;
}

// One that only has its name need stand but once in a namespace.
void drop_repeated_names(const std::vector<Declaration>& all, std::vector<Fate>& fates) {
  const std::vector<std::size_t> numbers = namespace_numbers(all);
  std::map<std::pair<std::size_t, std::string_view>, std::size_t> first;
  for (std::size_t i = 1; i < all.size(); ++i) {
    if (fates[i] != Fate::named) {
      continue;
    }
    const std::string_view name = all[i].names.empty() ? all[i].operator_name : all[i].names[0];
    std::size_t& earliest = first.try_emplace({numbers[all[i].parent], name}, i).first->second;
    if (earliest != i) {
      fates[all[i].begin < all[earliest].begin ? std::exchange(earliest, i) : i] = Fate::dropped;
    }
  }
}

// The scopes that can go though they are empty: those that nothing names, and later parts.
std::vector<bool> idle_scopes(const Preprocessed& text, const std::vector<Declaration>& all,
                              const std::vector<Fate>& fates) {
  const std::vector<std::size_t> numbers = namespace_numbers(all);
  std::vector<bool> idle(all.size(), false);
  for (std::size_t i = all.size() - 1; i > 0; --i) {
    const Declaration& one = all[i];
    const bool is_unnamed = fates[i] == Fate::dropped && one.prerequisites.size() < 2;
    idle[i] = one.kind == Kind::scope && one.begin >= text.prelude_end &&
              (is_unnamed || numbers[i] != i) &&
              std::ranges::all_of(one.members, [&](std::size_t member) {
                return all[member].kind == Kind::scope && !is_unnamed
                           ? idle[member]
                           : fates[member] == Fate::dropped;
              });
  }
  return idle;
}

// For each token, what happens to it. Of a body that goes, the '}' counts as declared.
std::vector<Fate> token_fates(const Preprocessed& text, const std::vector<Declaration>& all,
                              const std::vector<Fate>& fates, Purpose purpose) {
  std::vector<Fate> tokens(text.tokens.size(), Fate::kept);
  const std::vector<bool> idle = purpose == Purpose::device_unit ? idle_scopes(text, all, fates)
                                                                 : std::vector<bool>(all.size());
  for (std::size_t i = 1; i < all.size(); ++i) {
    const Declaration& one = all[i];
    const bool went_with_class =
        all[one.parent].kind == Kind::type && fates[one.parent] != Fate::kept;
    // An empty namespace still hides an outer name.
    if (!idle[i] && (fates[i] == Fate::kept || one.kind == Kind::scope || went_with_class)) {
      continue;
    }
    const std::size_t first = fates[i] == Fate::declared ? one.definition : one.begin;
    for (std::size_t at = first; at < one.end; ++at) {
      tokens[at] = Fate::dropped;
    }
    tokens[one.end - 1] = fates[i] == Fate::declared ? Fate::declared : Fate::dropped;
  }
  return tokens;
}

// Turns what goes into blanks, so that all else stays in its place.
std::string without_dropped(std::string_view real, const Preprocessed& text,
                            const std::vector<Fate>& fates) {
  std::string blanked(real);
  const auto offset = [&](std::string_view part) {
    return static_cast<std::size_t>(part.data() - real.data());
  };
  const auto blank = [&](std::string_view part) {
    std::ranges::transform(part, &blanked[offset(part)],
                           [](char byte) { return byte == '\n' ? '\n' : ' '; });
  };
  for (const Preprocessed::Directive& directive : text.directives) {
    if (!directive.macro().empty() ||
        (is_attached(directive.pragma()) && directive.next_token < fates.size() &&
         fates[directive.next_token] == Fate::dropped)) {
      blank(directive.line);
    }
  }
  for (std::size_t i = 0; i < fates.size(); ++i) {
    if (fates[i] == Fate::dropped) {
      blank(text.tokens[i].text);
    } else if (fates[i] == Fate::declared) {
      blanked[offset(text.tokens[i].text)] = ';';
    }
  }
  return blanked;
}

// No call can select it. But it hides outer names, and a using-declaration can name it.
std::string name_alone(const Declaration& function) {
  const bool is_unary = is_one_of(function.operator_name, {"!", "~", "++", "--"});
  return fmt::format(
      R"(extern "C++" {{ template <class Never> void {0}(typename Never::{1}{2}); }})",
      function.names.empty() ? fmt::format("operator{}", function.operator_name)
                             : std::string(function.names.front()),
      unit_prefix, is_unary ? "" : ", Never");
}

std::string with_names_kept(std::string blanked, std::string_view real, const Preprocessed& text,
                            const std::vector<Declaration>& all, const std::vector<Fate>& fates) {
  std::map<std::size_t, std::string> names;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (fates[i] == Fate::named) {
      names.emplace(text.tokens[all[i].begin].text.data() - real.data(), name_alone(all[i]));
    }
  }
  if (names.empty()) {
    return blanked;
  }
  std::string result;
  std::size_t copied = 0;
  for (const auto& [offset, name] : names) {
    result.append(blanked, copied, offset - copied);
    result += name;
    copied = offset;
  }
  return result.append(blanked, copied);
}

bool is_at_file_scope(const Declaration& one, const std::vector<Declaration>& all) {
  for (std::size_t at = one.parent; at != 0; at = all[at].parent) {
    if (all[at].kind != Kind::scope || !all[at].prerequisites.empty()) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::string first_macro_in_pragma(const Preprocessed& text) {
  std::unordered_set<std::string_view> macros;
  for (const Preprocessed::Directive& directive : text.directives) {
    macros.insert(directive.macro());
    for (const Token& token : cxx_tokens(directive.pragma())) {
      if (macros.contains(token.text)) {
        return std::string(token.text);
      }
    }
  }
  return {};
}

LeanText::LeanText(std::string_view preprocessed, Purpose purpose, const Strings& also_spelled) {
  const Preprocessed real(preprocessed);
  const std::vector<Declaration> all = read_declarations(real);
  Selected selected = select_declarations(real, all, purpose, also_spelled);
  drop_repeated_names(all, selected.fates);
  text = with_names_kept(
      without_dropped(preprocessed, real, token_fates(real, all, selected.fates, purpose)),
      preprocessed, real, all, selected.fates);
  spelled = std::move(selected.spelled);
  awaited = std::move(selected.awaited);
  if (purpose == Purpose::device_unit) {
    kernel_choice = hash_of_kernel_choice(real, all);
  }
  macro_in_pragma = first_macro_in_pragma(real);
  word_asking_for_place = kbuild::word_asking_for_place(real, all).value_or("");
  for (const Declaration& one : all) {
    if (one.begin < one.end && real.tokens[one.begin].origin != TextOrigin::author &&
        is_at_file_scope(one, all)) {
      for (const std::string_view name : one.kind == Kind::scope ? one.prerequisites : one.names) {
        toolchain_names.emplace(name);
      }
    }
  }
  for (const Preprocessed::Token& token : real.tokens) {
    if (token.is_word && token.origin == TextOrigin::author && !author_words.contains(token.text)) {
      author_words.emplace(token.text);
    }
  }
}

}  // namespace kbuild
