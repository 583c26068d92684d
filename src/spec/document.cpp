#include "spec/document.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <bit>
#include <utility>

#include "support/limits.hpp"

namespace kbuild {
namespace {

std::string describe_kind(const Node& node) {
  switch (node.kind) {
    case Node::Kind::text:
      return fmt::format("the string \"{}\"", node.scalar);
    case Node::Kind::empty:
      return "empty";
    case Node::Kind::list:
      return "a list";
    case Node::Kind::table:
      return "a table";
    default:
      return node.scalar;
  }
}

[[noreturn]] void reject_kind(const Node& node, std::string_view wanted, std::string hint) {
  const std::string subject = node.path.empty() ? "the file" : node.path;
  throw Error(fmt::format("{} must be {}, but is {}", subject, wanted, describe_kind(node)),
              {.where = node.kind == Node::Kind::empty ? node.key_where : node.where,
               .hint = std::move(hint)});
}

const Node& absent() {
  static const Node node;
  return node;
}

std::string from_utf16(std::string bytes, const fs::path& file) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-16"),
                                                          iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char* input = bytes.data();
  char* output = text.data();
  std::size_t input_left = bytes.size();
  std::size_t output_left = text.size();
  if (std::bit_cast<std::intptr_t>(converter.get()) != -1) {
    iconv(converter.get(), &input, &input_left, &output, &output_left);
  }
  if (input_left != 0) {
    throw Error(fmt::format("cannot read {} as UTF-16", file.string()),
                {.hint = "save it as UTF-8"});
  }
  text.resize(text.size() - output_left);
  return text;
}

}  // namespace

const std::string& Node::text() const {
  if (kind != Kind::text && kind != Kind::untyped) {
    reject_kind(*this, "a string",
                scalar.empty() ? "write one value in quotes"
                               : fmt::format("put it in quotes: \"{}\"", scalar));
  }
  return scalar;
}

const std::string& Node::text_or_number() const {
  const bool is_plain_number =
      kind == Kind::integer || (kind == Kind::other && match(scalar, R"([0-9]+\.(0|[0-9]*[1-9]))"));
  return is_plain_number ? scalar : text();
}

std::uint64_t Node::number() const {
  const auto value =
      parse_unsigned(scalar.ends_with(".0") ? scalar.substr(0, scalar.size() - 2) : scalar);
  if (!value) {
    reject_kind(*this, "a whole number", "write a number such as 1");
  }
  return *value;
}

bool Node::boolean() const {
  const std::string word = to_lower(scalar);
  if (word != "true" && word != "false") {
    reject_kind(*this, "true or false", "write one of the two");
  }
  return word == "true";
}

Version Node::version() const {
  const auto value = Version::parse(text_or_number());
  if (!value) {
    reject(fmt::format("'{}' is not a version", scalar), "write dotted numbers, such as \"12.8\"");
  }
  return *value;
}

const std::vector<Node>& Node::items() const {
  if (kind != Kind::list) {
    reject_kind(*this, "a list",
                scalar.empty() ? "write [] for an empty list"
                               : fmt::format("put it in brackets: [\"{}\"]", scalar));
  }
  return children;
}

const std::vector<Node>& Node::entries() const {
  if (kind != Kind::table && kind != Kind::empty) {
    reject_kind(*this, "a table", "give it keys and values");
  }
  return children;
}

std::string Node::one_of(const Strings& choices, std::string_view what) const {
  std::string choice = in_known_case(text(), choices);
  if (!contains(choices, choice)) {
    reject(fmt::format("unknown {} '{}'", what, scalar), suggest(scalar, choices));
  }
  return choice;
}

void Node::allow_only(const Strings& keys) const {
  for (const Node& entry : entries()) {
    if (!contains(keys, entry.key)) {
      entry.reject_key(
          fmt::format("unknown key '{}'{}", entry.key, path.empty() ? "" : " in [" + path + "]"),
          suggest(entry.key, keys));
    }
  }
}

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(entries(), name, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

const Node& Node::require(std::string_view name) const {
  const Node* entry = find(name);
  if (entry == nullptr) {
    reject_key(fmt::format("{} lacks '{}'", path.empty() ? "the file" : "[" + path + "]", name),
               fmt::format("add the key '{}'", name));
  }
  return *entry;
}

const Node& Node::table_at(std::string_view name) const {
  const Node* entry = find(name);
  return entry != nullptr ? *entry : absent();
}

const std::vector<Node>& Node::items_at(std::string_view name) const {
  const Node* entry = find(name);
  return entry != nullptr ? entry->items() : absent().children;
}

Strings Node::texts_at(std::string_view name) const {
  Strings texts;
  for (const Node& item : items_at(name)) {
    texts.push_back(item.text());
  }
  return texts;
}

std::optional<std::string> Node::text_at(std::string_view name) const {
  const Node* entry = find(name);
  return entry != nullptr ? std::optional(entry->text()) : std::nullopt;
}

std::optional<Version> Node::version_at(std::string_view name) const {
  const Node* entry = find(name);
  return entry != nullptr ? std::optional(entry->version()) : std::nullopt;
}

void Node::reject(const std::string& message, std::string hint) const {
  throw Error(message, {.where = where, .hint = std::move(hint)});
}

void Node::reject_key(const std::string& message, std::string hint) const {
  throw Error(message, {.where = key_where, .hint = std::move(hint)});
}

SourceText read_source_text(const fs::path& file) {
  // Opening a pipe would wait without end.
  if (fs::exists(file) &&
      (!fs::is_regular_file(file) || fs::file_size(file) > max_document_bytes)) {
    throw Error(fmt::format("{} is not a plain file of at most {}",
                            file.lexically_normal().string(), format_bytes(max_document_bytes)),
                {.hint = "in a spec, a glob such as 'src/**/*.cu' can stand for a long list"});
  }
  std::string text = read_file(file);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text = from_utf16(std::move(text), file);
  }
  if (text.starts_with("\xEF\xBB\xBF")) {
    text.erase(0, 3);
  }
  if (!text.contains('\n')) {
    std::ranges::replace(text, '\r', '\n');
  }
  return {.path = file.lexically_normal().string(), .text = std::move(text)};
}

}  // namespace kbuild
