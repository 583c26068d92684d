#include "release/import_hooks.hpp"

#include <fmt/format.h>

#include "support/elf.hpp"
#include "support/resources.hpp"
#include "tree/library_depends.hpp"
#include "tree/metadata.hpp"

namespace kbuild {
namespace {

constexpr const char* guard_module = "_kbuild_guard";

std::size_t end_of_literal(std::string_view text, std::size_t at) {
  const std::string triple(3, text[at]);
  const std::string quote = text.substr(at).starts_with(triple) ? triple : triple.substr(2);
  for (at += quote.size(); at < text.size() && !text.substr(at).starts_with(quote);) {
    at += text[at] == '\\' ? 2U : 1U;
  }
  return std::min(at + quote.size(), text.size());
}

// Past its line break. Brackets, literals and backslashes carry it over several lines.
std::size_t end_of_logical_line(std::string_view text, std::size_t at) {
  int depth = 0;
  while (at < text.size()) {
    const char letter = text[at];
    const std::size_t line_break = text.substr(at).starts_with("\r\n") ? 2 : 1;
    if (letter == '"' || letter == '\'') {
      at = end_of_literal(text, at);
    } else if (letter == '#') {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (letter == '\\') {
      at += text.substr(at).starts_with("\\\r\n") ? 3U : 2U;
    } else if ((letter == '\n' || letter == '\r') && depth == 0) {
      return at + line_break;
    } else {
      depth += static_cast<int>(letter == '(') - static_cast<int>(letter == ')');
      ++at;
    }
  }
  return text.size();
}

bool can_be_imported(const Blob& library) {
  return std::ranges::any_of(ElfFile(library).exported_symbols(),
                             [](const std::string& name) { return name.starts_with("PyInit_"); });
}

}  // namespace

std::optional<std::string> import_root_of(const std::string& path, const FileSet& files) {
  for (std::size_t slash = path.find('/'); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    if (files.contains(path.substr(0, slash) + "/__init__.py")) {
      return path.substr(0, slash);
    }
  }
  const auto module = match(path, R"((([A-Za-z0-9_]+/)*[A-Za-z0-9_]+)\.(py|([^./]+\.)?so))");
  return module && (path.ends_with(".py") || can_be_imported(files.at(path)))
             ? std::optional(module->front())
             : std::nullopt;
}

std::size_t end_of_python_prologue(std::string_view text) {
  std::size_t at = text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  for (bool may_be_docstring = true; at < text.size();) {
    const std::size_t end = end_of_logical_line(text, at);
    const std::string_view line = trim(text.substr(at, end - at));
    if (!line.empty() && !line.starts_with('#')) {
      const bool is_docstring =
          std::exchange(may_be_docstring, false) && match(line.substr(0, 3), R"(\(?[rRuU]?["'].*)");
      if (!is_docstring &&
          !match(line.substr(0, line.find("__future__")), R"(from[[:space:]\]+)")) {
        break;
      }
    }
    at = end;
  }
  return at;
}

std::set<std::string> import_roots(const FileSet& files) {
  std::set<std::string> roots;
  for (const std::string& path : keys_of(files)) {
    if (const auto root = import_root_of(path, files)) {
      roots.insert(*root);
    }
  }
  return roots;
}

Blob with_first_statement(const Blob& module, std::string_view statement) {
  std::string text = module.read();
  const std::size_t at = end_of_python_prologue(text);
  const bool starts_line = at == 0 || text[at - 1] == '\n';
  text.insert(at, fmt::format("{}{}  # Added by kbuild.\n", starts_line ? "" : "\n", statement));
  return Blob(std::move(text)).as_executable(module.is_executable());
}

Json match_facts_of(const std::string& variant, const FileSet& files) {
  const VariantName name = VariantName::parse(variant).value();
  const auto numbers = [](const std::optional<Version>& version) {
    return version ? Json{version->major(), version->minor()} : Json::array();
  };
  return {{"name", variant},
          {"torch", numbers(name.version)},
          {"stable", name.kind == VariantName::Kind::stable_abi},
          {"backend", name.backend},
          {"toolkit", numbers(name.toolkit)},
          {"libraries", keys_of(library_depends(variant, files))}};
}

Blob module_with_facts(const std::string& name, const Json& facts, std::string_view call) {
  return Blob(fmt::format("{}\n\nFACTS = json.loads({})\n{}\n",
                          resource("templates/python/" + name), Json(facts.dump()).dump(), call));
}

void add_torch_guards(const BuiltVariant& variant, Wheel& wheel) {
  const std::string name = wheel.metadata.value_of("Name");
  const Json facts{{"project", name},
                   {"version", wheel.metadata.value_of("Version")},
                   {"variants", {match_facts_of(variant.folder.filename(), variant.files)}}};
  Strings guarded{replace_all(name, "-", "_") + "/__init__.py"};
  if (const auto modules = extension_modules(variant.metadata); !modules.empty()) {
    guarded.clear();
    std::ranges::transform(modules, std::back_inserter(guarded),
                           [](const auto& module) { return module.second; });
  }
  TextTable roots;
  for (const std::string& path : guarded) {
    if (const auto root =
            wheel.files.contains(path) ? import_root_of(path, wheel.files) : std::nullopt) {
      roots.emplace(*root, fs::path(path).filename());
    }
  }
  for (const auto& [root, library] : roots) {
    const std::string init = root + "/__init__.py";
    if (wheel.files.contains(init)) {
      wheel.files.insert_or_assign(
          init, with_first_statement(wheel.files.at(init),
                                     fmt::format("from . import {}", guard_module)));
      wheel.files.insert_or_assign(
          fmt::format("{}/{}.py", root, guard_module),
          module_with_facts("torch_match.py", facts, "require_own_torch(FACTS)"));
    } else {
      const std::string call =
          fmt::format("require_own_torch(FACTS)\nbecome_library({})", Json(library).dump());
      wheel.files.emplace(init, module_with_facts("torch_match.py", facts, call));
    }
  }
}

}  // namespace kbuild
