#include "lean/replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "lean/lean_text.hpp"
#include "lean/line_marker.hpp"

namespace kbuild {
namespace {

using Directive = Preprocessed::Directive;

constexpr std::string_view seam = "# 1 \"kbuild:seam\"\n";
// It can end a name, but is an error by itself.
constexpr std::string_view counter_stand_in = "0kbuild_counter";
constexpr std::string_view prelude_end = "# 1 \"<prelude>\"\n";

bool is_imported(std::string_view file) {
  return file.starts_with("/opt/kbuild/") || file.starts_with(stand_in_folder);
}

// The name in a listed #include, or nothing.
std::string_view included_name(std::string_view line) {
  const std::size_t open = line.find_first_of("<\"");
  if (!line.starts_with("#include") || open == std::string_view::npos) {
    return {};
  }
  return line.substr(open + 1, line.find_first_of(">\"", open + 1) - open - 1);
}

class Cutter {
 public:
  Cutter(std::string_view text, const std::vector<Directive>& directives, CutText& cut)
      : text_(text), directives_(directives), cut_(cut) {}

  void run() {
    cut_prelude();
    for (; next_ < directives_.size(); ++next_) {
      const std::string_view line = directives_[next_].line;
      if (const auto marker = LineMarker::parse(line)) {
        if (marker->enters && is_imported(marker->file)) {
          throw Unprovable("its preprocessor does not list an include");
        }
        cut_.own_files.emplace(marker->file);
      } else if (const std::string_view name = included_name(line); !name.empty()) {
        cut_import(name);
      }
    }
    cut_.own.emplace_back(text_.substr(copied_));
  }

 private:
  std::size_t offset_of(std::size_t directive) const {
    return static_cast<std::size_t>(directives_.at(directive).line.data() - text_.data());
  }

  void take_import(std::string_view name, std::size_t first, std::size_t end) {
    for (std::size_t i = std::max<std::size_t>(first, 1); i < end; ++i) {
      const auto marker = LineMarker::parse(directives_[i].line);
      if (marker && marker->enters && !directives_[i].marks_prelude()) {
        (is_imported(marker->file) ? cut_.toolchain_files : cut_.imported_files)
            .emplace(marker->file);
      }
    }
    cut_.names.emplace_back(name);
    cut_.imports.emplace_back(text_.substr(offset_of(first), offset_of(end) - offset_of(first)));
    copied_ = offset_of(end);
  }

  void cut_prelude() {
    for (std::size_t i = 0; i < directives_.size(); ++i) {
      next_ = directives_[i].marks_prelude() ? i + 1 : next_;
    }
    while (next_ < directives_.size() && directives_[next_].file().empty()) {
      ++next_;
    }
    if (next_ == 0 || next_ == directives_.size()) {
      throw Unprovable("its preprocessed text has an unknown form");
    }
    take_import(prelude_stand_in, 0, next_);
  }

  // The marker with which the #include at next_ enters its file. Nothing if a guard skips that.
  std::optional<std::size_t> entry() const {
    for (std::size_t i = next_ + 1;
         i < directives_.size() && directives_[i].next_token == directives_[next_].next_token;
         ++i) {
      const auto marker = LineMarker::parse(directives_[i].line);
      if (!marker || marker->returns) {
        break;
      }
      if (marker->enters) {
        return i;
      }
    }
    return std::nullopt;
  }

  void cut_import(std::string_view name) {
    const auto first = entry();
    if (first && !is_imported(directives_[*first].file())) {
      return;
    }
    const std::size_t end = offset_of(first.value_or(next_));
    cut_.own.emplace_back(text_.substr(copied_, end - copied_));
    if (!first) {
      cut_.names.emplace_back(name);
      cut_.imports.emplace_back();
      copied_ = end;
      return;
    }
    next_ = *first;
    for (int depth = 1; depth > 0;) {
      const LineMarker marker =
          LineMarker::parse(directives_.at(++next_).line).value_or(LineMarker{});
      depth += static_cast<int>(marker.enters) - static_cast<int>(marker.returns);
    }
    take_import(name, *first, next_);
  }

  std::string_view text_;
  const std::vector<Directive>& directives_;
  CutText& cut_;
  std::size_t next_ = 0;
  std::size_t copied_ = 0;
};

// A piece that follows a skipped #include starts in the middle of its file.
void give_places(Strings& own) {
  std::string place;
  for (std::string& piece : own) {
    piece.insert(0, place);
    LineMarker marker;
    for (const auto part : std::views::split(piece, '\n')) {
      if (const auto next = LineMarker::parse(std::string_view(part))) {
        marker = *next;
      } else {
        ++marker.line;
      }
    }
    --marker.line;
    place = marker.text();
  }
}

// Of the lines that -dD or -dM lists. The compiler's own macros are left out.
std::vector<Directive> macro_lines(std::string_view text) {
  std::vector<Directive> lines;
  bool is_own = false;
  for (const auto part : std::views::split(text, '\n')) {
    const Directive directive{.line = std::string_view(part)};
    if (directive.line.starts_with("# ")) {
      is_own = directive.marks_prelude();
    } else if (!is_own && !directive.macro().empty()) {
      lines.push_back(directive);
    }
  }
  return lines;
}

// A header that has the next of `effects` each time that it is read. A header's later turns are
// mostly alike, and one branch for all of those keeps many includes from taking quadratic time.
std::string taking_turns(Strings effects, std::size_t number) {
  while (effects.size() > 1 && effects.back() == effects[effects.size() - 2]) {
    effects.pop_back();
  }
  std::string text = "#pragma GCC system_header\n#if 0\n";
  for (std::size_t i = 0; i + 1 < effects.size(); ++i) {
    text += fmt::format("#elif !defined(KBUILD_IMPORT_{0}_{1})\n#define KBUILD_IMPORT_{0}_{1}\n{2}",
                        number, i, effects[i]);
  }
  return fmt::format("{}#else\n{}#endif\n", text, effects.back());
}

// A project's header that is skipped looks like an import. If one of the toolchain has its name, it
// would be given a turn of that stand-in, and not take it.
bool has_one_file_for_each_name(const CutText& replay) {
  std::map<std::string_view, bool> is_skipped;
  for (std::size_t i = 0; i < replay.names.size(); ++i) {
    const bool skipped = replay.imports[i].empty();
    if (is_skipped.emplace(replay.names[i], skipped).first->second != skipped) {
      return false;
    }
  }
  return true;
}

// Whether `replayed` is `real` with the stand-in in place of a count.
bool is_counted_name(std::string_view replayed, std::string_view real) {
  const std::size_t at = replayed.find(counter_stand_in);
  return at != std::string_view::npos && real.starts_with(replayed.substr(0, at)) &&
         real.ends_with(replayed.substr(at + counter_stand_in.size()));
}

}  // namespace

CutText::CutText(std::string_view preprocessed) {
  const Preprocessed text(preprocessed, Preprocessed::Brackets::ignored);
  Cutter(preprocessed, text.directives, *this).run();
  give_places(own);
  macro_in_pragma = first_macro_in_pragma(text);
}

bool CutText::defines(std::string_view macro) const {
  const auto has_it = [&](const std::string& text) {
    return text.contains(fmt::format("\n#define {} ", macro)) ||
           text.contains(fmt::format("\n#define {}(", macro));
  };
  return std::ranges::any_of(imports, has_it) || std::ranges::any_of(own, has_it);
}

std::set<std::string> restored_macros(std::string_view header) {
  constexpr std::string_view pragma = "pop_macro";
  constexpr std::size_t longest = 100;
  std::set<std::string> names;
  for (std::size_t at = header.find(pragma); at != std::string_view::npos;
       at = header.find(pragma, at + 1)) {
    const auto name = match(header.substr(at + pragma.size(), longest),
                            R"re([ ]*\([ \"]+([A-Za-z0-9_]+)[\"]+[ ]*\).*)re");
    names.insert(name ? name->front() : "");
  }
  return names;
}

std::string CutText::import_history(std::size_t count) const {
  std::string history = join(names, "\n");
  for (std::size_t i = 0; i + 1 < own.size(); ++i) {
    history += "\n";
    for (const Directive& directive :
         Preprocessed(own[i], Preprocessed::Brackets::ignored).directives) {
      const auto marker = LineMarker::parse(directive.line);
      const bool is_early = i + 1 < count;
      const bool is_lasting = !directive.macro().empty() ||
                              (!directive.pragma().empty() && !is_attached(directive.pragma()));
      if (marker && marker->enters && is_early) {
        history.append(marker->file) += '\n';
      } else if (is_early ? is_lasting : directive.line.starts_with("#undef")) {
        history.append(directive.line) += '\n';
      }
    }
  }
  return history;
}

std::map<std::string, std::string> stand_ins(const CutText& real, std::string_view last_macros) {
  struct LastChange {
    std::optional<std::size_t> import;  // Nothing if it was the project's, which a replay repeats.
    std::string_view line;
  };
  std::map<std::string_view, LastChange> changes;
  Strings effects(real.imports.size());
  for (std::size_t i = 0; i < real.imports.size(); ++i) {
    for (const Directive& directive : macro_lines(real.imports[i])) {
      effects[i].append(directive.line) += '\n';
      changes[directive.macro()] = {.import = i, .line = directive.line};
    }
    for (const Directive& directive : macro_lines(real.own[i])) {
      changes[directive.macro()] = {};
    }
  }
  std::map<std::string_view, std::string_view> truth;
  for (const Directive& directive : macro_lines(last_macros)) {
    truth[directive.macro()] = directive.line;
  }
  for (const auto& [name, change] : changes) {
    const std::string_view listed = change.line.starts_with("#define") ? change.line : "";
    if (!last_macros.empty() && change.import && trim(listed) != trim(truth[name])) {
      effects[*change.import] += fmt::format("#undef {}\n{}\n", name, truth[name]);
    }
  }

  effects.front() += fmt::format("#undef __COUNTER__\n#define __COUNTER__ {}\n", counter_stand_in);
  std::map<std::string, Strings> turns;
  for (std::size_t i = 0; i < effects.size(); ++i) {
    if (!real.names[i].starts_with('/') && !contains(split(real.names[i], "/"), "..")) {
      turns[join(split(real.names[i], "/"), "/")].push_back(std::move(effects[i]));
    }
  }
  std::set<std::string> own_names;
  for (const std::string& file : real.own_files) {
    for (std::size_t slash = file.find('/'); slash != std::string::npos;
         slash = file.find('/', slash + 1)) {
      own_names.insert(file.substr(slash + 1));
    }
  }
  std::map<std::string, std::string> files;
  for (auto& [name, list] : turns) {
    // A project's header that was skipped needs none, and __has_include must not find one.
    if (!own_names.contains(name) || !join(list, "").empty()) {
      files.emplace(name, taking_turns(std::move(list), files.size()));
    }
  }
  return files;
}

Strings replaying(const Strings& argv) {
  Strings result;
  Strings folder{fmt::format("-I{}", stand_in_folder)};
  for (std::size_t i = 0; i < argv.size(); ++i) {
    if (argv[i] == "-include" || argv[i] == "-imacros") {
      ++i;
      continue;
    }
    // After the project's folders, and before the toolchain's.
    if (argv[i].starts_with("-I") &&
        is_imported(argv[i] == "-I" ? argv.at(i + 1) : argv[i].substr(2))) {
      append(result, std::exchange(folder, {}));
    }
    result.push_back(argv[i]);
  }
  append(result, folder);
  append(result, {"-include", fmt::format("{}/{}", stand_in_folder, prelude_stand_in)});
  return result;
}

std::string counted_names(const CutText& replay) {
  const std::string own = join(replay.own, "");
  std::string names;
  if (!own.contains(counter_stand_in)) {
    return names;
  }
  for (const Preprocessed::Token& token :
       Preprocessed(own, Preprocessed::Brackets::ignored).tokens) {
    if (token.text.contains(counter_stand_in)) {
      if (!token.is_word) {
        throw Unprovable("a macro takes a value from __COUNTER__");
      }
      names.append(token.text) += '\n';
    }
  }
  return names;
}

bool is_faithful(const CutText& replay, const CutText& real) {
  const std::string replayed_text = join(replay.own, "");
  const std::string real_text = join(real.own, "");
  // Names that the counter tells apart must stay apart.
  std::map<std::string_view, std::string_view> real_names;
  const auto agree = [&](const Preprocessed::Token& one, const Preprocessed::Token& other) {
    return one.text == other.text ||
           (is_counted_name(one.text, other.text) &&
            real_names.emplace(one.text, other.text).first->second == other.text);
  };
  return replay.names == real.names && has_one_file_for_each_name(replay) &&
         std::ranges::equal(Preprocessed(replayed_text, Preprocessed::Brackets::ignored).tokens,
                            Preprocessed(real_text, Preprocessed::Brackets::ignored).tokens, agree);
}

std::string spliced(const Strings& imports, const Strings& own) {
  std::string text;
  for (std::size_t i = 0; i < imports.size(); ++i) {
    text.append(imports[i]).append(i == 0 ? prelude_end : "").append(seam);
    text.append(i < own.size() ? own[i] : "").append(seam);
  }
  return text;
}

Strings imports_of(std::string_view spliced_text) {
  Strings imports;
  for (std::size_t end = 0; (end = spliced_text.find(seam)) != std::string_view::npos;) {
    imports.push_back(compacted(spliced_text.substr(0, end)));
    spliced_text.remove_prefix(spliced_text.find(seam, end + seam.size()) + seam.size());
  }
  return imports;
}

}  // namespace kbuild
