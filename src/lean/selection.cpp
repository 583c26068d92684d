#include "lean/selection.hpp"

#include <array>
#include <unordered_map>
#include <unordered_set>

#include "support/text.hpp"

namespace kbuild {
namespace {

using Kind = Declaration::Kind;
using WordSet = std::unordered_set<std::string_view>;

// What a compiler looks up though no source spells it: for braced lists, range-for, structured
// bindings, typeid, new and <=>.
constexpr std::array implicit_names{"std",           "initializer_list",
                                    "begin",         "end",
                                    "get",           "tuple_size",
                                    "tuple_element", "type",
                                    "value",         "type_info",
                                    "align_val_t",   "destroying_delete_t",
                                    "byte",          "strong_ordering",
                                    "weak_ordering", "partial_ordering",
                                    "less",          "equal",
                                    "equivalent",    "greater",
                                    "unordered",     "__impl",
                                    "__cxxabiv1",    "terminate"};

bool only_affects_messages(std::string_view pragma) {
  return pragma.starts_with("GCC diagnostic") || pragma.starts_with("clang diagnostic") ||
         pragma.starts_with("nv_diag") || pragma.starts_with("diag_");
}

// What the attributes in a run of tokens say.
struct Marks {
  bool device = false;
  bool kernel = false;
  bool used = false;
};

class Selector {
 public:
  Selector(const Preprocessed& text, const std::vector<Declaration>& all)
      : text_(text),
        all_(all),
        fates_(all.size(), Fate::dropped),
        pinned_(all.size(), false),
        fixed_before_(text.tokens.size() + 1, 0) {}

  std::vector<Fate> run() {
    find_fixed_tokens();
    find_prerequisite_names();
    find_device_declarations();
    pin_what_is_emitted();
    unheard_.assign(implicit_names.begin(), implicit_names.end());
    fates_[0] = Fate::kept;
    offers_ = all_[0].members;
    for (std::size_t i = 1; i < all_.size(); ++i) {
      for (std::size_t at = i; pinned_[i] && fates_[at] == Fate::dropped; at = all_[at].parent) {
        keep(at);
      }
    }
    while (!unheard_.empty() || !offers_.empty()) {
      offers_.empty() ? hear(pop(unheard_)) : offer(pop(offers_));
    }
    return std::move(fates_);
  }

 private:
  template <typename Value>
  static Value pop(std::vector<Value>& list) {
    const Value last = list.back();
    list.pop_back();
    return last;
  }

  static bool has_members(const Declaration& one) {
    return one.body != 0 && one.kind != Kind::function;
  }
  static std::size_t head_end(const Declaration& one) { return one.body != 0 ? one.body : one.end; }
  // Where the text ends that is not its members'.
  static std::size_t own_end(const Declaration& one) {
    return has_members(one) ? one.body : one.end;
  }

  // Text that is not a library's stays, and so does whatever holds a pragma of unknown reach.
  void find_fixed_tokens() {
    for (const Preprocessed::Directive& directive : text_.directives) {
      const std::string_view pragma = directive.pragma();
      if (!pragma.empty() && !only_affects_messages(pragma) && !is_attached(pragma) &&
          directive.next_token < text_.tokens.size()) {
        fixed_before_[directive.next_token + 1] = 1;
      }
    }
    for (std::size_t i = 0; i < text_.tokens.size(); ++i) {
      fixed_before_[i + 1] +=
          fixed_before_[i] + (text_.tokens[i].origin == TextOrigin::library ? 0 : 1);
    }
  }

  // An alias or an inline namespace leads to something that can be reached by another name.
  void find_prerequisite_names() {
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

  Marks marks_in(std::size_t begin, std::size_t end) const {
    Marks marks;
    for (std::size_t i = begin; i + 1 < end; ++i) {
      if (!text_.tokens[i].text.starts_with("__attribute")) {
        continue;
      }
      for (const std::size_t last = text_.tokens[i + 1].closing; i < last; ++i) {
        const std::string_view word = text_.tokens[i].text;
        marks.device |= is_one_of(word, {"device", "constant", "managed", "shared"});
        marks.kernel |= word == "global";
        marks.used |= is_one_of(word, {"used", "__used__", "retain"});
      }
    }
    return marks;
  }

  bool head_has(const Declaration& one, std::initializer_list<std::string_view> words) const {
    for (std::size_t i = one.begin; i < head_end(one); ++i) {
      if (is_one_of(text_.tokens[i].text, words)) {
        return true;
      }
    }
    return false;
  }

  // Whether a device image would hold it, or a part of it, though nothing uses it.
  bool is_emitted(const Declaration& one) const {
    const Marks head = marks_in(one.begin, head_end(one));
    if (one.kind != Kind::function) {
      return head.used || ((head.device || head.kernel) && !has_members(one));
    }
    const bool has_own_symbol = one.body != 0 && all_[one.parent].kind == Kind::scope &&
                                !head_has(one, {"inline", "__inline", "__inline__", "constexpr"});
    return head.kernel || head.used ||
           (head.device ? has_own_symbol && !one.is_template
                        : marks_in(head_end(one), one.end).device);
  }

  // A template's name stands for its instances, and for an unnamed member its class's name does.
  void add_emitting_template(std::size_t index, WordSet& emitting) const {
    const Declaration* named = &all_[index];
    while (named->names.empty() && all_[named->parent].kind == Kind::type) {
      named = &all_[named->parent];
    }
    const Words& names = named->names.empty() ? named->prerequisites : named->names;
    if (names.empty()) {
      throw Unprovable("a library's template may emit device code without being named");
    }
    emitting.insert(names.begin(), names.end());
  }

  // Also pins the code that can instantiate such a template, through however many others.
  void pin_what_is_emitted() {
    WordSet emitting;
    std::vector<std::size_t> others;
    for (std::size_t i = 1; i < all_.size(); ++i) {
      const Declaration& one = all_[i];
      pinned_[i] = fixed_before_[own_end(one)] != fixed_before_[one.begin];
      if (one.kind == Kind::scope || text_.tokens[one.begin].origin != TextOrigin::library) {
        continue;
      }
      if (!is_emitted(one)) {
        others.push_back(i);
      } else if (!one.is_template || one.kind == Kind::unknown) {
        pinned_[i] = pinned_[i] || !all_[one.parent].is_template;
      } else {
        add_emitting_template(i, emitting);
      }
    }
    for (std::size_t known = 0; known != emitting.size();) {
      known = emitting.size();
      std::erase_if(others, [&](std::size_t i) { return follow_if_emitting(i, emitting); });
    }
  }

  bool follow_if_emitting(std::size_t index, WordSet& emitting) {
    const Declaration& one = all_[index];
    for (std::size_t i = one.begin; i < own_end(one); ++i) {
      if (text_.tokens[i].is_word && emitting.contains(text_.tokens[i].text)) {
        if (one.is_template) {
          add_emitting_template(index, emitting);
        } else {
          pinned_[index] = true;
        }
        return true;
      }
    }
    return false;
  }

  Fate fate_when_needed(std::size_t index) const {
    const Declaration& one = all_[index];
    // A friend may have attributes and default arguments only where it is defined.
    if (one.kind != Kind::function || one.body == 0 || one.is_template || pinned_[index] ||
        head_has(one, {"constexpr", "consteval", "auto", "friend"}) ||
        marks_in(one.begin, one.body).device || may_be_declared_for_device(one)) {
      return Fate::kept;
    }
    if (!one.is_qualified || text_.tokens[one.begin].text == "template") {
      return Fate::declared;
    }
    // A member cannot be declared twice. Its definition may add a default argument, though.
    return head_has(one, {"="}) ? Fate::kept : Fate::dropped;
  }

  // nvcc's own headers declare some of the C++ library's functions, such as abs, for the device.
  void find_device_declarations() {
    for (const Declaration& one : all_) {
      if (one.kind == Kind::function && one.body == 0 && all_[one.parent].kind == Kind::scope &&
          marks_in(one.begin, one.end).device) {
        declared_for_device_.insert(one.names.begin(), one.names.end());
      }
    }
  }

  bool may_be_declared_for_device(const Declaration& one) const {
    return all_[one.parent].kind == Kind::scope &&
           (head_has(one, {"new", "delete"}) || std::ranges::any_of(one.names, [this](auto name) {
              return declared_for_device_.contains(name);
            }));
  }

  void keep(std::size_t index) {
    const Declaration& one = all_[index];
    fates_[index] = fate_when_needed(index);
    if (fates_[index] == Fate::dropped) {
      return;
    }
    const std::size_t end = fates_[index] == Fate::declared ? one.definition : own_end(one);
    for (std::size_t i = one.begin; i < end; ++i) {
      if (text_.tokens[i].is_word && !spelled_.contains(text_.tokens[i].text)) {
        unheard_.push_back(text_.tokens[i].text);
      }
    }
    append(offers_, one.members);
  }

  void hear(std::string_view word) {
    spelled_.insert(word);
    if (const auto waiting = waiting_.extract(word)) {
      append(offers_, waiting.mapped());
    }
  }

  // Keeps a member of something kept, or lets it wait for the words that it lacks.
  void offer(std::size_t index) {
    const Declaration& one = all_[index];
    if (fates_[index] != Fate::dropped || (one.kind == Kind::assertion && !one.is_template)) {
      return;
    }
    const auto is_spelled = [this](std::string_view word) { return spelled_.contains(word); };
    for (const std::string_view word : one.prerequisites) {
      if (!is_spelled(word) && (one.kind == Kind::scope ? !inline_scopes_.contains(word)
                                                        : prerequisite_names_.contains(word))) {
        waiting_[word].push_back(index);
        return;
      }
    }
    if (one.names.empty() || std::ranges::any_of(one.names, is_spelled)) {
      keep(index);
      return;
    }
    for (const std::string_view word : one.names) {
      waiting_[word].push_back(index);
    }
  }

  const Preprocessed& text_;
  const std::vector<Declaration>& all_;
  std::vector<Fate> fates_;
  std::vector<bool> pinned_;                 // Kept whole, named or not.
  std::vector<std::uint32_t> fixed_before_;  // A running count of the tokens that must stay.
  WordSet prerequisite_names_;
  WordSet inline_scopes_;
  WordSet declared_for_device_;
  WordSet spelled_;
  Words unheard_;
  std::vector<std::size_t> offers_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> waiting_;
};

}  // namespace

bool is_attached(std::string_view pragma) {
  constexpr std::array starts{"unroll",    "nounroll",           "GCC unroll",
                              "GCC ivdep", "clang loop",         "omp parallel",
                              "omp simd",  "hd_warning_disable", "nv_exec_check_disable"};
  return std::ranges::any_of(starts, [&](const char* start) { return pragma.starts_with(start); });
}

std::vector<Fate> select_declarations(const Preprocessed& text,
                                      const std::vector<Declaration>& declarations) {
  return Selector(text, declarations).run();
}

}  // namespace kbuild
