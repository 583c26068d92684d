#include "spec/upgrade.hpp"

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "spec/spec.hpp"
#include "support/json.hpp"

namespace kbuild {
namespace {

std::string literal(const Json& value) { return replace_all(value.dump(), "\",\"", "\", \""); }

class SpecEditor {
 public:
  SpecEditor(const SourceText& source, bool is_yaml)
      : is_yaml_(is_yaml),
        newline_(source.text.contains("\r\n") ? "\r\n" : "\n"),
        lines_(split(replace_all(source.text, "\r\n", "\n"), "\n", Empty::keep)) {
    if (lines_.back().empty()) {
      lines_.pop_back();
    }
  }

  // Adds a key after `sibling`, with the same indentation or dotted prefix.
  void add_after(const Node& sibling, const std::string& key, const Json& value) {
    const std::string prefix = line(sibling.key_where.line).substr(0, sibling.key_where.column - 1);
    added_[last_line(sibling)].push_back(prefix + assignment(key, value));
  }

  void replace_text(const Node& node, const std::string& text) {
    replace_at(node.where, node.scalar, text);
  }
  void rename_key(const Node& node, const std::string& key) {
    replace_at(node.key_where, node.key, key);
  }

  // Its comments stay. No value that is removed can hold a '#'.
  void remove(const Node* node) {
    if (node == nullptr) {
      return;
    }
    for (std::size_t number = node->key_where.line; number <= last_line(*node); ++number) {
      const std::size_t comment = line(number).find('#');
      removed_[number] = comment == std::string::npos ? "" : line(number).substr(comment);
    }
  }

  void append_table(const std::string& header, const Json& keys) {
    append(appended_, {"", is_yaml_ ? header + ":" : "[" + header + "]"});
    for (const auto& [key, value] : keys.items()) {
      appended_.push_back(assignment(key, value));
    }
  }

  bool is_yaml() const { return is_yaml_; }

  std::string text() {
    // From the right, so that one edit does not move the next in its line.
    for (const auto& [place, edit] : std::views::reverse(replaced_)) {
      std::string& old = line(place.first);
      if (const std::size_t at = old.find(edit.first, place.second - 1); at != std::string::npos) {
        old.replace(at, edit.first.size(), edit.second);
      }
    }
    Strings result;
    for (std::size_t number = 1; number <= lines_.size(); ++number) {
      if (!removed_.contains(number) || !removed_[number].empty()) {
        result.push_back(removed_.contains(number) ? removed_[number] : line(number));
      }
      append(result, added_[number]);
    }
    append(result, appended_);
    return join(result, newline_) + newline_;
  }

 private:
  std::string& line(std::size_t number) { return lines_.at(number - 1); }
  void replace_at(const Location& where, const std::string& old, const std::string& fresh) {
    replaced_[{where.line, where.column}] = {old, fresh};
  }
  static std::size_t last_line(const Node& node) {
    return std::max(node.where.line, node.end.line);
  }

  std::string assignment(const std::string& key, const Json& value) const {
    return key + (is_yaml_ ? ": " : " = ") + literal(value);
  }

  bool is_yaml_;
  std::string newline_;
  Strings lines_;
  std::map<std::pair<std::size_t, std::size_t>, std::pair<std::string, std::string>> replaced_;
  std::map<std::size_t, Strings> added_;
  std::map<std::size_t, std::string> removed_;
  Strings appended_;
};

void complete_general(const Node& general, const Spec& spec, SpecEditor& editor) {
  const Node& name = general.require("name");
  if (spec.module != to_lower(spec.module)) {
    name.reject("today's editions have no upper case in names",
                "put the name and the package's folder in lower case first");
  }
  editor.replace_text(name, spec.name);
  if (const Node* edition = general.find("edition")) {
    editor.replace_text(*edition, std::to_string(newest_edition));
  }
  Strings backends;
  for (const Backend backend : spec.backends) {
    backends.push_back(backend_name(backend));
  }
  const Json required{{"edition", newest_edition},
                      {"version", spec.version},
                      {"license", spec.license},
                      {"backends", backends}};
  for (const auto& [key, value] : required.items()) {
    if (general.find(key) == nullptr) {
      editor.add_after(name, key, value);
    }
  }
}

void move_second_edition_keys(const Node& general, const Spec& spec, SpecEditor& editor) {
  editor.remove(general.find("universal"));
  Json cuda = Json::object();
  for (const std::string key : {"minver", "maxver"}) {
    if (const Node* bound = general.find("cuda-" + key)) {
      cuda[key] = bound->version().series().text();
      editor.remove(bound);
    }
  }
  if (spec.backend_depends.contains(Backend::cuda)) {
    cuda["python-depends"] = spec.backend_depends.at(Backend::cuda).python;
    editor.remove(general.find("python-depends"));
    if (!spec.depends.python.empty()) {
      editor.add_after(general.require("name"), "python-depends", spec.depends.python);
    }
  }
  if (!cuda.empty() && editor.is_yaml()) {
    editor.add_after(general.require("name"), "cuda", cuda);
  } else if (!cuda.empty()) {
    editor.append_table("general.cuda", cuda);
  }
}

void split_first_edition_kernel(const Node& table, SpecEditor& editor) {
  const std::string language = table.text_at("language").value_or("cuda");
  editor.add_after(table.require("depends"), "language",
                   language == "metal" ? "cpp-metal" : "cpp-cuda");
  editor.remove(table.find("language"));
  editor.remove(table.find("rocm-archs"));
  if (language == "metal") {
    editor.remove(table.find("cuda-capabilities"));
  }
  if (language == "cuda-hipify") {
    Json twin{{"language", "cpp-rocm"}};
    for (const char* key : {"depends", "rocm-archs", "include", "src"}) {
      if (table.find(key) != nullptr) {
        twin[key] = table.texts_at(key);
      }
    }
    const std::string name = table.key + "_rocm";
    editor.append_table("kernel." + (match(name, "[-A-Za-z0-9_]+") ? name : literal(name)), twin);
  }
}

void name_language(const Node& table, SpecEditor& editor) {
  const Node& backend = table.require("backend");
  editor.rename_key(backend, "language");
  editor.replace_text(backend, "cpp-" + backend.text());
}

// kbuild reads more spellings than kernel-builder does.
void respell(const Node& document, SpecEditor& editor) {
  const Node& torch = document.table_at("torch");
  const Node& cuda = document.table_at("general").table_at("cuda");
  std::vector versions{torch.find("minver"), torch.find("maxver"), cuda.find("minver"),
                       cuda.find("maxver")};
  if (const Node* abi = torch.find("stable-abi");
      abi != nullptr && abi->kind != Node::Kind::table) {
    versions.push_back(abi);
  } else {
    for (const Node& entry : torch.table_at("stable-abi").entries()) {
      versions.push_back(&entry);
    }
  }
  for (const Node& table : document.table_at("kernel").entries()) {
    versions.push_back(table.find("cuda-minver"));
  }
  for (const Node* node : versions) {
    if (const auto version = node != nullptr ? Version::parse(node->scalar) : std::nullopt) {
      editor.replace_text(*node, version->series().text());
    }
  }
  for (const Node& entry : document.table_at("torch-noarch").entries()) {
    editor.rename_key(entry, replace_all(entry.key, "-", "_"));
  }
}

bool reads_as(const SourceText& source, bool is_yaml, const Spec& expected) {
  try {
    return read_spec(is_yaml ? parse_yaml(source) : parse_toml(source)) == expected;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string upgrade_spec(const Node& document, bool is_yaml) {
  const SourceText& source = *document.where.source;
  const Spec spec = read_spec(document);
  const int edition = edition_of(document);
  if (edition == newest_edition) {
    return source.text;
  }
  SpecEditor editor(source, is_yaml);
  complete_general(document.require("general"), spec, editor);
  if (edition == 2) {
    move_second_edition_keys(document.require("general"), spec, editor);
  }
  if (edition == 1) {
    editor.remove(document.table_at("torch").find("universal"));
  }
  for (const Node& table : document.table_at("kernel").entries()) {
    (edition == 1 ? split_first_edition_kernel : name_language)(table, editor);
  }
  respell(document, editor);
  if (document.find(framework_name(spec.framework)) == nullptr) {
    editor.append_table(framework_name(spec.framework), Json::object());
  }
  std::string text = editor.text();
  if (!reads_as({.path = source.path, .text = text}, is_yaml, spec)) {
    throw Error(fmt::format("cannot rewrite {} in place without changing its meaning", source.path),
                {.hint = "give each key a line of its own and run this again, or edit it by hand"});
  }
  return text;
}

}  // namespace kbuild
