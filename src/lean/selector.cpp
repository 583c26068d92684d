#include "lean/selector.hpp"

#include <array>
#include <span>

#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

// What a compiler looks up though no source spells it: for braced lists, range-for, structured
// bindings, typeid, new, coroutines, <=> and <<<>>>.
constexpr std::array implicit_names{"std",
                                    "initializer_list",
                                    "begin",
                                    "end",
                                    "get",
                                    "tuple_size",
                                    "tuple_element",
                                    "type",
                                    "value",
                                    "type_info",
                                    "align_val_t",
                                    "destroying_delete_t",
                                    "byte",
                                    "strong_ordering",
                                    "weak_ordering",
                                    "partial_ordering",
                                    "less",
                                    "equal",
                                    "equivalent",
                                    "greater",
                                    "unordered",
                                    "__impl",
                                    "__cxxabiv1",
                                    "terminate",
                                    "__hipPushCallConfiguration",
                                    "__cudaPushCallConfiguration",
                                    "coroutine_traits",
                                    "coroutine_handle",
                                    "promise_type",
                                    "from_address",
                                    "await_ready",
                                    "await_suspend",
                                    "await_resume",
                                    "await_transform"};

bool is_builtin_type(std::string_view word) {
  return is_one_of(word, {"int", "char", "long", "short", "bool", "float", "double"}) ||
         (word.ends_with("_t") && word.size() > 2);
}

std::string_view name_of(const Declaration& one) {
  return one.names.empty() ? one.operator_name : one.names.front();
}

}  // namespace

Selector::Selector(const Preprocessed& text, const std::vector<Declaration>& all)
    : text_(text), all_(all), fates_(all.size(), Fate::dropped), pinned_(all.size(), false) {
  find_prerequisite_names();
  find_types();
  find_device_declarations();
}

Selected Selector::run(const Strings& also_spelled) {
  pin_fixed_tokens();
  pin_what_is_emitted();
  spelled_.insert(implicit_names.begin(), implicit_names.end());
  spelled_.insert(also_spelled.begin(), also_spelled.end());
  // A pragma can name a constant, as `#pragma unroll turns` does.
  for (const Preprocessed::Directive& directive : text_.directives) {
    for (const Token& token : cxx_tokens(directive.pragma())) {
      spelled_.insert(token.text);
    }
  }
  fates_[0] = Fate::kept;
  offers_ = all_[0].members;
  for (std::size_t i = 1; i < all_.size(); ++i) {
    for (std::size_t at = i; pinned_[i] && fates_[at] == Fate::dropped; at = all_[at].parent) {
      keep(at);
    }
  }
  while (!offers_.empty()) {
    const std::size_t next = offers_.back();
    offers_.pop_back();
    offer(next);
  }
  adjust(fates_);
  Selected selected{.fates = std::move(fates_), .spelled = {spelled_.begin(), spelled_.end()}};
  for (const std::string_view word : spelled_as_member_) {
    selected.spelled.push_back("." + std::string(word));
  }
  for (const auto& [word, waiting] : waiting_) {
    selected.awaited.emplace_back(word);
    if (!spelled_as_member_.contains(word)) {
      selected.awaited.push_back("." + std::string(word));
    }
  }
  for (const std::string_view word : given_arguments_) {
    selected.spelled.push_back(std::string(word) + "<");
  }
  for (const auto& [word, waiting] : awaiting_arguments_) {
    selected.awaited.push_back(std::string(word) + "<");
  }
  return selected;
}

// Text that may not go stays, and so does whatever holds a pragma of unknown reach.
void Selector::pin_fixed_tokens() {
  std::vector<std::uint32_t> fixed_before(text_.tokens.size() + 1, 0);
  for (const Preprocessed::Directive& directive : text_.directives) {
    const std::string_view pragma = directive.pragma();
    if (!pragma.empty() && !only_affects_messages(pragma) && !is_attached(pragma) &&
        directive.next_token < text_.tokens.size()) {
      fixed_before[directive.next_token + 1] = 1;
    }
  }
  for (std::size_t i = 0; i < text_.tokens.size(); ++i) {
    fixed_before[i + 1] += fixed_before[i] + (may_go(text_.tokens[i]) ? 0 : 1);
  }
  for (std::size_t i = 1; i < all_.size(); ++i) {
    pinned_[i] = fixed_before[own_end(all_[i])] != fixed_before[all_[i].begin];
  }
}

// An alias or an inline namespace leads to something that can be reached by another name.
void Selector::find_prerequisite_names() {
  WordSet bypassed;
  for (const Declaration& one : all_) {
    const bool is_scope = one.kind == Kind::scope;
    const Words& names = is_scope ? one.prerequisites : one.names;
    if (is_scope ? !one.is_inline : has_members(one)) {
      prerequisite_names_.insert(names.begin(), names.end());
    } else if (is_scope || one.kind == Kind::alias || one.kind == Kind::variable ||
               names.size() > 1) {
      bypassed.insert(names.begin(), names.end());
    }
    if (is_scope && one.is_inline) {
      inline_scopes_.insert(names.begin(), names.end());
    }
  }
  std::erase_if(prerequisite_names_, [&](auto name) { return bypassed.contains(name); });
}

void Selector::find_types() {
  for (const Declaration& one : all_) {
    const auto tokens = std::span(text_.tokens).subspan(one.begin, one.end - one.begin);
    if (one.kind == Kind::scope && !one.is_inline) {
      classes_.insert(one.prerequisites.begin(), one.prerequisites.end());
    } else if (one.kind == Kind::type) {
      classes_.insert(one.names.front());
    } else if (one.kind == Kind::alias && in_namespace(one) &&
               head_has(text_, one, {"=", "typedef"}) &&
               std::ranges::count(tokens, one.names.front(), &Preprocessed::Token::text) == 1) {
      aliases_.insert(one.names.begin(), one.names.end());
    }
  }
}

// nvcc's own headers declare some of the C++ library's functions, such as abs, for the device.
void Selector::find_device_declarations() {
  for (const Declaration& one : all_) {
    const Marks marks = marks_in(text_, one.begin, head_end(one));
    if (one.kind == Kind::scope || has_members(one) || (!marks.device && !marks.kernel)) {
      continue;
    }
    const Declaration& parent = all_[one.parent];
    if (parent.kind == Kind::type) {
      classes_with_device_members_.insert(parent.names.begin(), parent.names.end());
    }
    if (one.kind == Kind::function && one.is_template) {
      device_templates_.insert(name_of(one));
    }
    if (one.kind == Kind::function && one.body == 0 &&
        (in_namespace(one) || has_specifier(text_, one, {"friend"}))) {
      declared_for_device_.insert(name_of(one));
    }
  }
}

bool Selector::may_wait_for_types(const Declaration& one) const {
  return !is_authors(one) && (in_namespace(one) || head_has(text_, one, {"friend"}));
}

std::string_view Selector::lacking_exact_type(const Declaration& one) const {
  // With its template arguments given, a function deduces nothing, and takes conversions.
  if (one.kind == Kind::function && !one.is_qualified && !one.names.empty() &&
      given_arguments_.contains(one.names.front())) {
    return {};
  }
  const auto found = std::ranges::find_if(one.exact_types, [this](std::string_view word) {
    return !is_spelled(word) && classes_.contains(word) && !aliases_.contains(word);
  });
  return found == one.exact_types.end() ? "" : *found;
}

bool Selector::has_own_symbol(const Declaration& one) const {
  return one.kind == Kind::function && one.body != 0 && in_namespace(one) &&
         !has_specifier(text_, one, {"inline", "__inline", "__inline__", "constexpr"});
}

bool Selector::is_emitted_for_device(const Declaration& one) const {
  const Marks head = marks_in(text_, one.begin, head_end(one));
  if (one.kind != Kind::function) {
    return head.used || ((head.device || head.kernel) && !has_members(one));
  }
  return head.kernel || head.used ||
         (head.device ? has_own_symbol(one) && !one.is_template
                      : marks_in(text_, head_end(one), one.end).device);
}

bool Selector::is_for_host_alone(const Declaration& one) const {
  if (one.kind != Kind::function || head_has(text_, one, {"constexpr", "consteval"})) {
    return false;
  }
  const Marks marks = marks_in(text_, one.begin, head_end(one));
  return !marks.device && !marks.kernel && !may_be_declared_for_device(one);
}

// nvcc lets a definition or a specialisation omit the __device__ of an earlier declaration.
bool Selector::may_be_declared_for_device(const Declaration& one) const {
  if (!in_namespace(one) && !has_specifier(text_, one, {"friend"})) {
    return false;
  }
  const bool specialises = text_.at(one.begin) == "template" && text_.at(one.begin + 2) == ">";
  return head_has(text_, one, {"new", "delete"}) ||
         (specialises && device_templates_.contains(name_of(one))) ||
         (declared_for_device_.contains(name_of(one)) && (is_authors(one) || !one.names.empty())) ||
         (one.is_qualified && std::ranges::any_of(one.prerequisites, [this](std::string_view name) {
            return classes_with_device_members_.contains(name) || aliases_.contains(name);
          }));
}

Fate Selector::without_body(const Declaration& one) const {
  // A friend may have attributes and default arguments only where it is defined.
  if (one.body == 0 || head_has(text_, one, {"auto", "friend"})) {
    return Fate::kept;
  }
  if (!one.is_qualified || (text_.tokens[one.begin].text == "template" && !one.is_template)) {
    return Fate::declared;
  }
  // A member cannot be declared twice. Its definition may add a default argument, though.
  return head_has(text_, one, {"="}) ? Fate::kept : Fate::dropped;
}

Selector::Reach Selector::reach_by_neighbours(std::size_t token) const {
  if (token == 0 || token + 1 == text_.tokens.size()) {
    return Reach::all;
  }
  const std::string_view before = text_.tokens[token - 1].text;
  const std::string_view after = text_.tokens[token + 1].text;
  if (before == "." && !is_one_of(after, {"::", "<"})) {
    return Reach::members;
  }
  return is_builtin_type(before) && is_one_of(after, {";", ",", ")", "["}) ? Reach::nothing
                                                                           : Reach::all;
}

void Selector::keep(std::size_t index) {
  const Declaration& one = all_[index];
  fates_[index] = pinned_[index] ? Fate::kept : fate_when_needed(index);
  if (fates_[index] == Fate::dropped) {
    return;
  }
  const std::size_t end = fates_[index] == Fate::declared ? one.definition : own_end(one);
  for (std::size_t i = one.begin; i < end; ++i) {
    if (text_.tokens[i].is_word && !is_spelled(text_.tokens[i].text)) {
      hear(text_.tokens[i].text, reach_of(i));
    }
    if (may_start_unevaluated_call(i, one)) {
      hear(unevaluated_call, Reach::all);
    }
    if (text_.at(i + 1) == "<" && given_arguments_.insert(text_.at(i)).second) {
      if (const auto waiting = awaiting_arguments_.extract(text_.at(i))) {
        append(offers_, waiting.mapped());
      }
    }
  }
  append(offers_, one.members);
}

void Selector::hear(std::string_view word, Reach reach) {
  if (reach == Reach::nothing ||
      !(reach == Reach::all ? spelled_ : spelled_as_member_).insert(word).second) {
    return;
  }
  if (const auto waiting = waiting_.extract(word)) {
    append(offers_, waiting.mapped());
  }
}

void Selector::await_type(std::size_t index, std::string_view type) {
  const Declaration& one = all_[index];
  waiting_[type].push_back(index);
  if (!is_spelled(unevaluated_call)) {
    waiting_[unevaluated_call].push_back(index);
  }
  if (one.kind == Kind::function && !one.names.empty() &&
      !given_arguments_.contains(one.names[0])) {
    awaiting_arguments_[one.names[0]].push_back(index);
  }
  if (one.kind == Kind::function && in_namespace(one) && !one.is_qualified &&
      !one.operator_name.starts_with('"') && !head_has(text_, one, {"new", "delete"})) {
    fates_[index] = Fate::named;
  }
}

// Keeps a member of something kept, or lets it wait for the words that it lacks.
void Selector::offer(std::size_t index) {
  const Declaration& one = all_[index];
  if (fates_[index] > Fate::named || (one.kind == Kind::assertion && !one.is_template)) {
    return;
  }
  for (const std::string_view word : one.prerequisites) {
    if (!is_spelled(word) && (one.kind == Kind::scope ? !inline_scopes_.contains(word)
                                                      : prerequisite_names_.contains(word))) {
      one.operator_name.empty() ? waiting_[word].push_back(index) : await_type(index, word);
      return;
    }
  }
  const bool is_member = !in_namespace(one) || !one.prerequisites.empty();
  if (!one.names.empty() && std::ranges::none_of(one.names, [&](std::string_view word) {
        return is_spelled(word) || (is_member && spelled_as_member_.contains(word));
      })) {
    for (const std::string_view word : one.names) {
      waiting_[word].push_back(index);
    }
  } else if (const std::string_view type = lacking_type(index); !type.empty()) {
    await_type(index, type);
  } else {
    keep(index);
  }
}

bool only_affects_messages(std::string_view pragma) {
  return pragma.starts_with("GCC diagnostic") || pragma.starts_with("clang diagnostic") ||
         pragma.starts_with("nv_diag") || pragma.starts_with("diag_");
}

bool is_attached(std::string_view pragma) {
  constexpr std::array starts{"unroll",    "nounroll",           "GCC unroll",
                              "GCC ivdep", "clang loop",         "omp parallel",
                              "omp simd",  "hd_warning_disable", "nv_exec_check_disable"};
  return std::ranges::any_of(starts, [&](const char* start) { return pragma.starts_with(start); });
}

}  // namespace kbuild
