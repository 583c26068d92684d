#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "spec/document.hpp"
#include "spec/expansion.hpp"
#include "spec/syntax_error.hpp"
#include "support/limits.hpp"

namespace kbuild {
namespace {

// At a stray comma, yaml-cpp reads empty documents without end, and LoadAll would keep them all.
class DocumentGuard final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (!starts_.insert(mark.pos).second) {
      throw YAML::ParserException(mark, "no value can start here");
    }
    if (starts_.size() > max_yaml_documents) {
      throw YAML::ParserException(mark, fmt::format("over {} documents", max_yaml_documents));
    }
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}

 private:
  std::set<int> starts_;
};

std::vector<YAML::Node> load_documents(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  DocumentGuard guard;
  while (parser.HandleNextDocument(guard)) {
  }
  return YAML::LoadAll(text);
}

class YamlConverter {
 public:
  explicit YamlConverter(const SourceText& source)
      : source_(std::make_shared<const SourceText>(source)),
        lines_(split(source.text, "\n", Empty::keep)) {}

  Location locate(const YAML::Mark& mark) const {
    if (mark.is_null()) {
      return {.source = source_};
    }
    const std::size_t line = std::min(static_cast<std::size_t>(mark.line), lines_.size() - 1);
    // A bound keeps a file of one line from taking quadratic time.
    constexpr int last_column = 1000;
    const std::string before =
        lines_[line].substr(0, static_cast<std::size_t>(std::min(mark.column, last_column)));
    const auto continuations = std::ranges::count_if(before, is_utf8_continuation);
    return {.source = source_,
            .line = line + 1,
            .column = before.size() - static_cast<std::size_t>(continuations) + 1};
  }

  Node convert(const YAML::Node& value, const std::string& path, std::size_t depth) {
    const Location where = locate(value.Mark());
    Node node{.path = path, .where = where, .key_where = where};
    node.scalar = value.IsScalar() ? value.Scalar() : "";
    expansion_.add(node, depth);
    if (value.IsMap()) {
      node.kind = Node::Kind::table;
      add_entries(value, node, depth);
    } else if (value.IsSequence()) {
      node.kind = Node::Kind::list;
      for (const YAML::Node& item : value) {
        node.children.push_back(convert(item, "each entry of " + path, depth + 1));
      }
    } else if (value.IsScalar()) {
      node.kind = value.Tag() == "?" ? Node::Kind::untyped : Node::Kind::text;
    }
    return node;
  }

 private:
  void add_entries(const YAML::Node& map, Node& node, std::size_t depth) {
    std::set<std::string> keys;
    std::vector<Node> inherited;
    for (const auto& pair : map) {
      const std::string key = convert(pair.first, "a key", depth + 1).text();
      if (key == "<<") {
        const Node merged = convert(pair.second, node.path, depth + 1);
        for (const Node& table :
             merged.kind == Node::Kind::list ? merged.children : std::vector{merged}) {
          append(inherited, table.entries());
        }
        continue;
      }
      Node entry = convert(pair.second, node.path.empty() ? key : node.path + "." + key, depth + 1);
      entry.key = key;
      entry.key_where = locate(pair.first.Mark());
      if (!keys.insert(key).second) {
        entry.reject_key(fmt::format("the key '{}' stands twice", key), "keep one of them");
      }
      node.children.push_back(std::move(entry));
    }
    for (Node& entry : inherited) {
      if (keys.insert(entry.key).second) {
        node.children.push_back(std::move(entry));
      }
    }
  }

  std::shared_ptr<const SourceText> source_;
  Strings lines_;
  Expansion expansion_;
};

}  // namespace

Node parse_yaml(const SourceText& source) {
  YamlConverter converter(source);
  try {
    std::vector<YAML::Node> documents = load_documents(source.text);
    const auto has_content = [](const YAML::Node& document) { return !document.IsNull(); };
    const auto first = std::ranges::find_if(documents, has_content);
    if (first == documents.end()) {
      return converter.convert(YAML::Node(), "", 0);
    }
    if (const auto second = std::find_if(first + 1, documents.end(), has_content);
        second != documents.end()) {
      throw Error("a second YAML document starts here",
                  {.where = converter.locate(second->Mark()), .hint = "remove the '---' above"});
    }
    return converter.convert(*first, "", 0);
  } catch (const YAML::Exception& error) {
    throw syntax_error(fmt::format("invalid YAML: {}", error.msg), converter.locate(error.mark),
                       "indent with spaces, and put text that holds ':' or '#' in quotes");
  }
}

}  // namespace kbuild
