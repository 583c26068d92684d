#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "spec/document.hpp"
#include "spec/expansion.hpp"
#include "spec/syntax_error.hpp"
#include "spec/toml_library.hpp"
#include "support/limits.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

// The length of the string or comment that starts `text`, or else 1.
std::size_t token_length(std::string_view text) {
  const char first = text.front();
  if (first == '#') {
    return std::min(text.find('\n'), text.size());
  }
  if (first != '"' && first != '\'') {
    return 1;
  }
  const std::string triple(3, first);
  const std::string quote = text.starts_with(triple) ? triple : std::string(1, first);
  std::size_t end = quote.size();
  while (end < text.size() && !text.substr(end).starts_with(quote)) {
    end += first == '"' && text[end] == '\\' ? 2 : 1;
  }
  return std::min(text.find_first_not_of(first, end), text.size());
}

// toml++ bounds the nesting of brackets, but a long dotted key overflows its stack.
std::optional<toml::source_index> line_of_deep_key(std::string_view text) {
  std::size_t dots = 0;
  for (std::size_t at = 0; at < text.size(); at += token_length(text.substr(at))) {
    if (std::string_view(",=\n").contains(text[at])) {
      dots = 0;
    } else if (text[at] == '.' && ++dots > max_document_depth) {
      return static_cast<toml::source_index>(1 + std::ranges::count(text.substr(0, at), '\n'));
    }
  }
  return std::nullopt;
}

class TomlConverter {
 public:
  explicit TomlConverter(const SourceText& source)
      : source_(std::make_shared<const SourceText>(source)),
        lines_(split(source.text, "\n", Empty::keep)) {}

  Location locate(const toml::source_position& position) const {
    return {.source = source_,
            .line = std::max(1U, position.line),
            .column = std::max(1U, position.column)};
  }

  Node convert(const toml::node& value, const std::string& path, std::size_t depth) {
    const Location where = locate(value.source().begin);
    Node node{.path = path, .where = where, .key_where = where, .end = locate(value.source().end)};
    expansion_.add(node, depth);
    if (const auto* table = value.as_table()) {
      node.kind = Node::Kind::table;
      add_entries(*table, node, depth);
    } else if (const auto* array = value.as_array()) {
      node.kind = Node::Kind::list;
      for (const toml::node& item : *array) {
        node.children.push_back(convert(item, "each entry of " + path, depth + 1));
      }
    } else if (const auto* text = value.as_string()) {
      node.kind = Node::Kind::text;
      node.scalar = text->get();
    } else if (const auto* integer = value.as_integer()) {
      node.kind = Node::Kind::integer;
      node.scalar = std::to_string(integer->get());
    } else if (const auto* truth = value.as_boolean()) {
      node.kind = Node::Kind::boolean;
      node.scalar = truth->get() ? "true" : "false";
    } else {
      node.kind = Node::Kind::other;
      node.scalar = spelling(node);
    }
    return node;
  }

 private:
  void add_entries(const toml::table& table, Node& node, std::size_t depth) {
    for (const auto& [key, value] : table) {
      const std::string name(key.str());
      Node entry = convert(value, node.path.empty() ? name : node.path + "." + name, depth + 1);
      entry.key = name;
      entry.key_where = locate(key.source().begin);
      node.children.push_back(std::move(entry));
    }
    std::ranges::stable_sort(node.children, {}, [](const Node& entry) {
      return std::pair(entry.key_where.line, entry.key_where.column);
    });
  }

  // As written, since the number 2.10 would print as 2.1.
  std::string spelling(const Node& node) const {
    // A bound keeps a file of one line from taking quadratic time.
    constexpr std::size_t longest_line = 2000;
    const std::string& line = lines_.at(node.where.line - 1);
    if (line.size() > longest_line) {
      return "a number or a time";
    }
    std::string text;
    std::size_t column = 0;
    for (const char byte : line) {
      column += is_utf8_continuation(byte) ? 0 : 1;
      if (column >= node.where.column && column < node.end.column) {
        text += byte;
      }
    }
    return text;
  }

  std::shared_ptr<const SourceText> source_;
  Strings lines_;
  Expansion expansion_;
};

}  // namespace

Node parse_resource(const std::string& path) {
  return parse_toml({.path = path, .text = std::string(resource(path))});
}

Node parse_toml(const SourceText& source) {
  TomlConverter converter(source);
  if (const auto line = line_of_deep_key(source.text)) {
    throw Error(fmt::format("a key has over {} levels", max_document_depth),
                {.where = converter.locate({.line = *line, .column = 1})});
  }
  try {
    return converter.convert(toml::parse(source.text), "", 0);
  } catch (const toml::parse_error& error) {
    throw syntax_error(fmt::format("invalid TOML: {}", error.description()),
                       converter.locate(error.source().begin),
                       "look for a missing quote, comma or bracket here or just before");
  }
}

}  // namespace kbuild
