#include "lean/selection.hpp"

#include "lean/selector.hpp"

namespace kbuild {
namespace {

// For a whole pass, in which only a library's text may go.
class PassSelector : public Selector {
 public:
  using Selector::Selector;

 private:
  // Also pins the code that can instantiate a template that acts, through however many others.
  void pin_what_is_emitted() override {
    WordSet acting;
    std::vector<std::size_t> others;
    for (std::size_t i = 1; i < all().size(); ++i) {
      const Declaration& one = all()[i];
      if (one.kind == Kind::scope || text().tokens[one.begin].origin != TextOrigin::library) {
        continue;
      }
      if (!acts_unasked(one)) {
        others.push_back(i);
      } else if (!one.is_template || one.kind == Kind::unknown) {
        pin(i, is_pinned(i) || !all()[one.parent].is_template);
      } else {
        add_acting_template(i, acting);
      }
    }
    for (std::size_t known = 0; known != acting.size();) {
      known = acting.size();
      std::erase_if(others, [&](std::size_t i) { return follow_if_acting(i, acting); });
    }
  }

  // Whether the pass's output can hold it, or it can act, though nothing names it.
  virtual bool acts_unasked(const Declaration& one) const = 0;

  // A template's name stands for its instances, and for an unnamed member its class's name does.
  void add_acting_template(std::size_t index, WordSet& acting) const {
    const Declaration* named = &all()[index];
    while (named->names.empty() && all()[named->parent].kind == Kind::type) {
      named = &all()[named->parent];
    }
    const Words& names = named->names.empty() ? named->prerequisites : named->names;
    if (names.empty()) {
      throw Unprovable("a library's template may add code without being named");
    }
    acting.insert(names.begin(), names.end());
  }

  bool follow_if_acting(std::size_t index, WordSet& acting) {
    const Declaration& one = all()[index];
    for (std::size_t i = one.begin; i < own_end(one); ++i) {
      if (text().tokens[i].is_word && acting.contains(text().tokens[i].text)) {
        if (one.is_template) {
          add_acting_template(index, acting);
        } else {
          pin(index);
        }
        return true;
      }
    }
    return false;
  }
};

class DevicePassSelector final : public PassSelector {
 public:
  using PassSelector::PassSelector;

 private:
  bool acts_unasked(const Declaration& one) const override { return is_emitted_for_device(one); }

  Fate fate_when_needed(std::size_t index) const override {
    const Declaration& one = all()[index];
    return !one.is_template && is_for_host_alone(one) ? without_body(one) : Fate::kept;
  }
};

class HostPassSelector final : public PassSelector {
 public:
  HostPassSelector(const Preprocessed& text, const std::vector<Declaration>& all)
      : PassSelector(text, all) {
    require_no_library_class_instantiated();
  }

 private:
  // A variable's initialiser may act, and a definition may be what another source links to.
  bool acts_unasked(const Declaration& one) const override {
    const bool runs = may_run_at_load_time(text(), one, all()[one.parent]);
    if (one.is_template) {
      return runs && one.kind == Kind::variable && head_has(text(), one, {"("});
    }
    const Marks marks = marks_in(text(), one.begin, head_end(one));
    return runs || (marks.device && one.kind == Kind::variable) || marks.used || marks.kernel ||
           head_has(text(), one,
                    {"constructor", "__constructor__", "destructor", "__destructor__"}) ||
           (has_own_symbol(one) && !has_specifier(text(), one, {"static"}));
  }

  // `template class std::deque<int>;` defines every member for other sources, and names none.
  void require_no_library_class_instantiated() const {
    WordSet instantiated;
    for (std::size_t i = 1; i < text().tokens.size(); ++i) {
      if (text().tokens[i].origin == TextOrigin::author && text().at(i) == "template" &&
          text().at(i - 1) != "extern" &&
          is_one_of(text().at(i + 1), {"class", "struct", "union"})) {
        TokenCursor cursor(text(), i + 2, text().tokens.size());
        while (cursor.skip_attribute()) {
        }
        if (TokenCursor::Name name; cursor.read_name(name)) {
          instantiated.insert(name.last);
        }
      }
    }
    for (const Declaration& one : all()) {
      if (one.kind == Kind::type && one.is_template && !is_authors(one) &&
          instantiated.contains(one.names.front())) {
        throw Unprovable("it instantiates all of a library's class " +
                         std::string(one.names.front()));
      }
    }
  }

  Fate fate_when_needed(std::size_t /*index*/) const override { return Fate::kept; }
  Reach reach_of(std::size_t token) const override { return reach_by_neighbours(token); }
  std::string_view lacking_type(std::size_t index) const override {
    return may_wait_for_types(all()[index]) ? lacking_exact_type(all()[index]) : "";
  }
};

}  // namespace

Strings registered_words(std::string_view preprocessed) {
  const Preprocessed text(preprocessed);
  const std::vector<Declaration> all = read_declarations(text);
  Strings words;
  for (const Declaration& one : all) {
    const Marks marks = own_marks(text, one);
    const bool is_registered = (one.kind == Declaration::Kind::variable && marks.device) ||
                               (one.kind == Declaration::Kind::function && marks.kernel);
    if (!is_registered) {
      continue;
    }
    for (const Declaration* at = &one; at != all.data(); at = &all[at->parent]) {
      words.insert(words.end(), at->names.begin(), at->names.end());
      words.insert(words.end(), at->prerequisites.begin(), at->prerequisites.end());
    }
  }
  return words;
}

Selected select_declarations(const Preprocessed& text, const std::vector<Declaration>& declarations,
                             Purpose purpose, const Strings& also_spelled) {
  if (purpose == Purpose::device_unit) {
    return unit_selector(text, declarations)->run(also_spelled);
  }
  return purpose == Purpose::host_pass ? HostPassSelector(text, declarations).run(also_spelled)
                                       : DevicePassSelector(text, declarations).run(also_spelled);
}

}  // namespace kbuild
