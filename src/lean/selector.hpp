#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "lean/marks.hpp"
#include "lean/selection.hpp"

namespace kbuild {

// Keeps what is pinned, then all whose name is spelled by something kept. Each Purpose derives one.
class Selector {
 public:
  Selector(const Preprocessed& text, const std::vector<Declaration>& all);
  virtual ~Selector() = default;

  Selected run(const Strings& also_spelled);

 protected:
  using Kind = Declaration::Kind;
  using WordSet = std::unordered_set<std::string_view>;

  // What a word in kept text can find.
  enum class Reach : std::uint8_t { nothing, members, all };

  // It counts as spelled once kept text asks what a call would give, and makes none.
  static constexpr std::string_view unevaluated_call = "decltype()";

  const Preprocessed& text() const { return text_; }
  const std::vector<Declaration>& all() const { return all_; }
  void pin(std::size_t index, bool pinned = true) { pinned_[index] = pinned; }
  bool is_pinned(std::size_t index) const { return pinned_[index]; }
  bool is_spelled(std::string_view word) const { return spelled_.contains(word); }

  // Where the text ends that is not its members'.
  static std::size_t own_end(const Declaration& one) {
    return has_members(one) ? one.body : one.end;
  }
  bool in_namespace(const Declaration& one) const { return all_[one.parent].kind == Kind::scope; }
  bool is_authors(const Declaration& one) const {
    return text_.tokens[one.begin].origin == TextOrigin::author;
  }
  bool has_own_symbol(const Declaration& one) const;
  // Whether a device image would hold it, or a part of it, though nothing uses it.
  bool is_emitted_for_device(const Declaration& one) const;
  // Whether it is a function that gives device code nothing but its signature.
  bool is_for_host_alone(const Declaration& one) const;
  // The least that such a function can be cut down to.
  Fate without_body(const Declaration& one) const;
  // Tells declared names and names after '.' from others.
  Reach reach_by_neighbours(std::size_t token) const;

  // Without a member's overloads, a base's would show. The author's declarations never wait.
  bool may_wait_for_types(const Declaration& one) const;
  bool is_alias(std::string_view word) const { return aliases_.contains(word); }
  bool names_a_type(std::string_view word) const {
    return classes_.contains(word) || is_alias(word);
  }
  // One of its exact types that nothing names, or none.
  std::string_view lacking_exact_type(const Declaration& one) const;

 private:
  virtual bool may_go(const Preprocessed::Token& token) const {
    return token.origin == TextOrigin::library;
  }
  virtual void pin_what_is_emitted() = 0;
  virtual Fate fate_when_needed(std::size_t index) const = 0;
  virtual Reach reach_of(std::size_t /*token*/) const { return Reach::all; }
  virtual bool may_start_unevaluated_call(std::size_t /*token*/, const Declaration& /*one*/) const {
    return false;
  }
  // A word without which a declaration cannot matter though its name is spelled, or none.
  virtual std::string_view lacking_type(std::size_t /*index*/) const { return {}; }
  // Once all is selected.
  virtual void adjust(std::vector<Fate>& /*fates*/) const {}

  void find_types();
  void find_device_declarations();
  bool may_be_declared_for_device(const Declaration& one) const;
  void pin_fixed_tokens();
  void find_prerequisite_names();
  void keep(std::size_t index);
  void hear(std::string_view word, Reach reach);
  void await_type(std::size_t index, std::string_view type);
  void offer(std::size_t index);

  const Preprocessed& text_;
  const std::vector<Declaration>& all_;
  std::vector<Fate> fates_;
  std::vector<bool> pinned_;  // Kept whole, named or not.
  WordSet prerequisite_names_;
  WordSet classes_;          // And namespaces.
  WordSet aliases_;          // Those that lead to another name.
  WordSet given_arguments_;  // The words that kept text follows with '<'.
  WordSet inline_scopes_;
  WordSet declared_for_device_;
  WordSet device_templates_;
  WordSet classes_with_device_members_;
  WordSet spelled_;
  WordSet spelled_as_member_;
  std::vector<std::size_t> offers_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> waiting_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> awaiting_arguments_;
};

std::unique_ptr<Selector> unit_selector(const Preprocessed& text,
                                        const std::vector<Declaration>& all);

}  // namespace kbuild
