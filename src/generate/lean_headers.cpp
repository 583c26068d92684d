#include "generate/lean_headers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "spec/document.hpp"
#include "support/cxx_tokens.hpp"
#include "support/include_graph.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

constexpr std::string_view stand_ins = "templates/lean/";

struct Usage {
  std::set<std::string> words;
  std::set<std::string> operators{"empty_like", "scalar_tensor"};  // Torch's own headers use these.
  Strings includes;
  bool has_device_lambda = false;
};

// at::sum_out and at::sum_ are declared with at::sum.
std::string operator_header(std::string_view name) {
  for (const std::string_view suffix : {"_outf", "_out", "_symint", "_"}) {
    name.remove_suffix(name.ends_with(suffix) ? suffix.size() : 0);
  }
  return std::string(name);
}

void add_usage(const std::string& text, Usage& usage) {
  append(usage.includes, included_paths(text));
  std::string_view previous;
  std::string_view before_previous;
  for (const Token& token : cxx_tokens(text)) {
    const std::string_view word = token.text;
    usage.words.emplace(word);
    if (previous == "::" && (before_previous == "at" || before_previous == "torch") &&
        match(word, "[a-z_][a-z0-9_]*")) {
      usage.operators.insert(operator_header(word));
    }
    usage.has_device_lambda |= previous == "]" && (word == "__device__" || word == "__host__");
    before_previous = std::exchange(previous, word);
  }
}

bool can_be_lean(const Usage& usage, const Node& table) {
  const auto includes = [&](const std::string& glob) {
    return std::ranges::any_of(usage.includes,
                               [&](const auto& i) { return glob_matches(glob, i); });
  };
  return std::ranges::any_of(Strings{"ATen/**", "THC/**", "torch/*"}, includes) &&
         std::ranges::none_of(table.texts_at("needs-real-headers"), includes) &&
         std::ranges::none_of(table.texts_at("needs-real-words"),
                              [&](const auto& word) { return usage.words.contains(word); }) &&
         !usage.has_device_lambda;
}

std::string include_if_there(const std::string& header) {
  return fmt::format("#if __has_include(<{0}>)\n#include <{0}>\n#endif\n", header);
}

std::set<std::string_view> macros_in(std::string_view listing) {
  constexpr std::string_view start = "#define ";
  std::set<std::string_view> names;
  for (const auto part : std::views::split(listing, '\n')) {
    if (std::string_view line(part); line.starts_with(start)) {
      line.remove_prefix(start.size());
      names.insert(line.substr(0, line.find_first_of(" (")));
    }
  }
  return names;
}

}  // namespace

std::optional<std::string> LeanHeaders::differing_macro(std::string_view lean,
                                                        std::string_view real) const {
  const auto first = macros_in(lean);
  const auto second = macros_in(real);
  const auto found = std::ranges::find_if(words, [&](const std::string& word) {
    return first.contains(word) != second.contains(word);
  });
  return found == words.end() ? std::nullopt : std::optional(*found);
}

std::optional<LeanHeaders> lean_headers_for(const FileSet& seen, Backend backend) {
  Usage usage;
  for (const auto& [path, blob] : seen) {
    add_usage(blob.read(), usage);
  }
  const Node table = parse_resource("catalog/lean.toml");
  if (!can_be_lean(usage, table)) {
    return std::nullopt;
  }
  FileSet files;
  for (const auto& [path, bytes] : all_resources()) {
    if (path.starts_with(stand_ins)) {
      files.emplace(path.substr(stand_ins.size()), Blob(std::string(bytes)));
    }
  }
  for (const std::string& header : table.texts_at("hollow")) {
    files.emplace(header,
                  Blob(fmt::format("#ifndef KBUILD_HOLLOW\n#include_next <{}>\n#endif\n", header)));
  }
  for (const Node& alias : table.require("aliases").entries()) {
    files.emplace(alias.key, Blob(fmt::format("#include <{}>\n", alias.text())));
  }
  std::string operators;
  for (const std::string& name : usage.operators) {
    operators += include_if_there(fmt::format("ATen/ops/{}.h", name));
  }
  std::string named;
  for (const Node& header : table.require("named").entries()) {
    if (std::ranges::any_of(header.items(),
                            [&](auto& w) { return usage.words.contains(w.text()); })) {
      named += include_if_there(backend == Backend::rocm ? replace_all(header.key, "cuda/", "hip/")
                                                         : header.key);
    }
  }
  files.insert({{"kbuild_operators.h", Blob(operators)}, {"kbuild_named.h", Blob(named)}});
  return LeanHeaders{.files = std::move(files), .words = std::move(usage.words)};
}

}  // namespace kbuild
