#include "audit/pybind_lint.hpp"

#include "spec/source_kind.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

constexpr std::string_view macro = "PYBIND11_MODULE";
constexpr std::string_view limited_api = "Py_LIMITED_API";

// Many sources keep one under a condition, for their setup.py.
std::optional<std::size_t> unconditional_use(const std::string& text) {
  const std::vector<SourceDirective> directives = directives_in(text);
  for (const Token& token : cxx_tokens(text)) {
    if (token.text != macro) {
      continue;
    }
    const auto offset = static_cast<std::size_t>(token.text.data() - text.data());
    int depth = 0;
    for (const auto& [start, end, keyword, operand] : directives) {
      if (start < offset) {
        depth += static_cast<int>(keyword.starts_with("if") || offset < end) -
                 static_cast<int>(keyword == "endif");
      }
    }
    if (depth == 0) {
      return token.line;
    }
  }
  return std::nullopt;
}

}  // namespace

Findings check_pybind_binding(const Project& project) {
  const Spec& spec = project.spec;
  if (spec.framework != Framework::torch || project.includes->files_seeing(macro).empty()) {
    return {};
  }
  // An author who names that macro may have lifted the limit.
  const std::set<std::string> exempt = project.includes->files_seeing(limited_api);
  std::vector tables{&spec.binding};
  for (const Component& kernel : spec.kernels) {
    if (contains(spec.backends, kernel.backend) && is_compiled_backend(kernel.backend)) {
      tables.push_back(&kernel);
    }
  }
  Findings findings;
  for (const Component* table : tables) {
    if ((join(texts_of(table->cxx_flags), " ") + join(texts_of(table->gpu_flags), " "))
            .contains(limited_api)) {
      continue;
    }
    for (const std::string& path : texts_of(table->sources)) {
      if (kind_of(path) == SourceKind::other || exempt.contains(path) ||
          std::ranges::contains(findings, path, &Finding::file)) {
        continue;
      }
      if (const auto line =
              unconditional_use(with_regular_line_ends(project.sources.at(path).read()))) {
        findings.push_back({.check = "pybind-binding",
                            .message =
                                "a pybind11 module cannot be built for Python's limited API, "
                                "which [torch] and the Hub's client need",
                            .file = path,
                            .line = *line,
                            .folder = project.shown_root});
      }
    }
  }
  return findings;
}

}  // namespace kbuild
