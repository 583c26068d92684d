#include "lean/lasting_state.hpp"

#include <map>
#include <set>

#include "lean/selection.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

const char* setting_of(const std::string& pragma) {
  if (match(pragma, "GCC (target|optimize|[a-z]+_options).*")) {
    return "options";
  }
  return pragma.starts_with("GCC visibility") ? "visibility" : "pack";
}

// The toolchain's headers are fixed, so it is known which of their attributes could be lost.
bool is_saved(const Preprocessed::Token& attribute) {
  if (attribute.origin != TextOrigin::author) {
    return !attribute.text.contains("optimize") && !attribute.text.contains("init_priority") &&
           !attribute.text.contains("structor");
  }
  return match(
             attribute.text,
             "_*(aligned|always_inline|artificial|cold|const|deprecated|fallthrough|flatten|format|"
             "gnu_inline|hot|(un)?likely|may_alias|(maybe_)?unused|no_sanitize.*|no_unique_address|"
             "nodiscard|noinline|nonnull|noreturn|nothrow|packed|pure|target|used|vector_size|"
             "visibility|warn_unused_result)_*")
      .has_value();
}

}  // namespace

std::optional<std::string> lasting_directive(const Preprocessed& text) {
  // By the setting that they save, the pushes that no pop has undone.
  std::map<std::string, Strings> open;
  for (const Preprocessed::Directive& directive : text.directives) {
    if (!directive.file().empty() || !directive.macro().empty() ||
        is_attached(directive.pragma())) {
      continue;
    }
    const std::string pragma = join(split(directive.pragma(), " \t(),"), " ");
    Strings& pushes = open[setting_of(pragma)];
    if (match(pragma, "GCC push_options|GCC visibility push [a-z]+|pack push( [0-9]+)?")) {
      pushes.emplace_back(directive.line);
    } else if (!pushes.empty() && match(pragma, "GCC pop_options|GCC visibility pop|pack pop")) {
      pushes.pop_back();
    } else if (!match(pragma,
                      "GCC diagnostic (push|pop|ignored .*)|omp "
                      "(for|atomic|barrier|critical|single).*") &&
               (pushes.empty() || !match(pragma, "GCC target .*|pack( [0-9]+)?"))) {
      return std::string(directive.line);
    }
  }
  for (const auto& [setting, pushes] : open) {
    if (!pushes.empty()) {
      return pushes.back();
    }
  }
  return std::nullopt;
}

Strings silenced_warnings(const Preprocessed& text) {
  Strings options;
  for (const Preprocessed::Directive& directive : text.directives) {
    if (const Strings words = split(directive.pragma(), " \t\""); contains(words, "ignored")) {
      append_missing(options, {words.back()});
    }
  }
  return options;
}

std::optional<std::string> unsavable_attribute(const Preprocessed& text) {
  for (std::size_t i = 0; i + 2 < text.tokens.size(); ++i) {
    const bool is_gnu = text.at(i).starts_with("__attribute") && text.at(i + 2) == "(";
    if (!is_gnu && (text.at(i) != "[" || text.at(i + 1) != "[")) {
      continue;
    }
    const std::size_t opening = i + (is_gnu ? 2 : 1);
    for (std::size_t at = opening + 1; at < text.tokens[opening].closing; ++at) {
      if (text.at(at) == "(") {
        at = text.tokens[at].closing;
      } else if (text.tokens[at].is_word && text.at(at + 1) != "::" && !is_saved(text.tokens[at])) {
        return std::string(text.at(at));
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> removed_initial_macro(const Preprocessed& text) {
  // These are built in, and never listed.
  std::set<std::string_view> initial{"__BASE_FILE__", "__COUNTER__",   "__DATE__",
                                     "__FILE__",      "__FILE_NAME__", "__INCLUDE_LEVEL__",
                                     "__LINE__",      "__TIME__",      "__TIMESTAMP__"};
  std::set<std::string_view> removed;
  // The listing names the source at its start, and again after the command line.
  int source_markers = 0;
  for (const Preprocessed::Directive& directive : text.directives) {
    const std::string_view name = directive.macro();
    const bool defines = directive.line.starts_with("#define");
    if (name.empty()) {
      source_markers += static_cast<int>(directive.file() == text.directives.front().file());
    } else if (source_markers < 2 && defines) {
      initial.insert(name);
    } else if (source_markers < 2) {
      initial.erase(name);
    } else if (defines) {
      removed.erase(name);
    } else if (initial.contains(name) || name.starts_with("__has_")) {
      removed.insert(name);
    }
  }
  return removed.empty() ? std::nullopt : std::optional(std::string(*removed.begin()));
}

}  // namespace kbuild
