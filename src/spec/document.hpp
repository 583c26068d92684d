#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/names.hpp"
#include "support/text.hpp"
#include "support/version.hpp"

namespace kbuild {

// A value of a TOML or YAML file, with its place. Every accessor throws an Error that points there.
struct Node {
  // YAML leaves an unquoted scalar untyped, so that 2.10 stays "2.10" where text is expected.
  enum class Kind : std::uint8_t { text, integer, boolean, untyped, other, empty, list, table };

  Kind kind = Kind::empty;
  std::string scalar;
  std::vector<Node> children;  // In the order written.
  std::string key;             // In the enclosing table.
  std::string path;            // "general.name"
  Location where;
  Location key_where;
  Location end;  // Just past the value. TOML only.

  const std::string& text() const;
  // Text, or a number that every reader of the file would spell as it is written: 8.0, not 2.10.
  const std::string& text_or_number() const;
  std::uint64_t number() const;
  bool boolean() const;
  Version version() const;
  const std::vector<Node>& items() const;
  const std::vector<Node>& entries() const;

  template <typename Enum, std::size_t Count>
  Enum choice(const EnumNames<Enum, Count>& names, std::string_view what) const {
    return names.parse(one_of(names.all(), what)).value();
  }
  // In any letter case. Gives the choice as it is listed.
  std::string one_of(const Strings& choices, std::string_view what) const;

  void allow_only(const Strings& keys) const;
  const Node* find(std::string_view name) const;
  const Node& require(std::string_view name) const;

  // For keys that may be absent.
  const Node& table_at(std::string_view name) const;
  const std::vector<Node>& items_at(std::string_view name) const;
  Strings texts_at(std::string_view name) const;
  std::optional<std::string> text_at(std::string_view name) const;
  std::optional<Version> version_at(std::string_view name) const;

  [[noreturn]] void reject(const std::string& message, std::string hint) const;
  [[noreturn]] void reject_key(const std::string& message, std::string hint) const;
};

Node parse_toml(const SourceText& source);
Node parse_yaml(const SourceText& source);

// A TOML file of catalog/ or templates/.
Node parse_resource(const std::string& path);

// Gives UTF-8 without a byte-order mark, also from UTF-16, which Windows' shell writes.
SourceText read_source_text(const fs::path& file);

}  // namespace kbuild
