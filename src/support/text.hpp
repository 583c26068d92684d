#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kbuild {

using Strings = std::vector<std::string>;

enum class Empty : std::uint8_t { drop, keep };

// Splits at any of the characters in `separators`.
Strings split(std::string_view text, std::string_view separators, Empty empty = Empty::drop);
std::string join(const Strings& parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string to_lower(std::string_view text);

// Matches the whole of `text` against a POSIX extended regular expression. Gives its groups.
std::optional<Strings> match(std::string_view text, const char* pattern);

// Digits alone: no sign, no spaces.
std::optional<std::uint64_t> parse_unsigned(std::string_view text);

// Shell-style wildcards within a path segment; a segment "**" stands for any number of segments.
bool glob_matches(std::string_view pattern, std::string_view path);

// The choice that `word` is but for its letter case, if there is just one. Otherwise `word`.
std::string in_known_case(std::string_view word, const Strings& choices);

// The choice that `word` is most likely a misspelling of.
std::optional<std::string> closest(std::string_view word, const Strings& choices);

// "did you mean ...?" if a choice is close, else the list of choices.
std::string suggest(std::string_view word, const Strings& choices);

// For display only: commands always run as argv.
std::string quote_command(const Strings& argv);

std::string format_bytes(std::uint64_t bytes);

// Left-aligned columns.
std::string format_table(const std::vector<Strings>& rows);

// "1 file", "2 files".
std::string count_of(std::size_t count, std::string_view noun);

inline bool is_utf8_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

template <typename Value>
void append(std::vector<Value>& list, const std::vector<Value>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

template <typename Value>
void append_missing(std::vector<Value>& list, const std::vector<Value>& more) {
  for (const Value& value : more) {
    if (!contains(list, value)) {
      list.push_back(value);
    }
  }
}

template <typename Map>
Strings keys_of(const Map& map) {
  Strings keys;
  for (const auto& entry : map) {
    keys.emplace_back(entry.first);
  }
  return keys;
}

}  // namespace kbuild
