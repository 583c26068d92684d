#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <utility>

#include "spec/document.hpp"
#include "spec/syntax_error.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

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

  Node convert(const toml::node& value, const std::string& path) const {
    const Location where = locate(value.source().begin);
    Node node{.path = path, .where = where, .key_where = where, .end = locate(value.source().end)};
    if (const auto* table = value.as_table()) {
      node.kind = Node::Kind::table;
      add_entries(*table, node);
    } else if (const auto* array = value.as_array()) {
      node.kind = Node::Kind::list;
      for (const toml::node& item : *array) {
        node.children.push_back(convert(item, "each entry of " + path));
      }
    } else if (const auto* text = value.as_string()) {
      node.kind = Node::Kind::text;
      node.scalar = text->get();
    } else if (const auto* integer = value.as_integer()) {
      node.kind = Node::Kind::integer;
      node.scalar = std::to_string(integer->get());
    } else {
      node.kind = value.is_boolean() ? Node::Kind::boolean : Node::Kind::other;
      node.scalar = spelling(node);
    }
    return node;
  }

 private:
  void add_entries(const toml::table& table, Node& node) const {
    for (const auto& [key, value] : table) {
      const std::string name(key.str());
      Node entry = convert(value, node.path.empty() ? name : node.path + "." + name);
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
    std::string text;
    std::size_t column = 0;
    for (const char byte : lines_.at(node.where.line - 1)) {
      column += is_utf8_continuation(byte) ? 0 : 1;
      if (column >= node.where.column && column < node.end.column) {
        text += byte;
      }
    }
    return text;
  }

  std::shared_ptr<const SourceText> source_;
  Strings lines_;
};

}  // namespace

Node parse_resource(const std::string& path) {
  return parse_toml({.path = path, .text = std::string(resource(path))});
}

Node parse_toml(const SourceText& source) {
  const TomlConverter converter(source);
  try {
    return converter.convert(toml::parse(source.text), "");
  } catch (const toml::parse_error& error) {
    throw syntax_error(fmt::format("invalid TOML: {}", error.description()),
                       converter.locate(error.source().begin),
                       "look for a missing quote, comma or bracket here or just before");
  }
}

}  // namespace kbuild
