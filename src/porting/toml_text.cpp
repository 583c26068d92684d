#include "porting/toml_text.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr std::size_t line_length = 100;

// JSON's strings, numbers and truth values are TOML's too, but for one character.
std::string scalar(const Json& value) {
  return replace_all(value.dump(-1, ' ', false, Json::error_handler_t::replace), "\x7f", "\\u007f");
}

std::string key_text(const std::string& key) {
  return match(key, "[-A-Za-z0-9_]+") ? key : scalar(key);
}

std::string entry(const std::string& key, const Json& value) {
  if (!value.is_array()) {
    return fmt::format("{} = {}\n", key_text(key), scalar(value));
  }
  Strings items;
  std::ranges::transform(value, std::back_inserter(items), scalar);
  const std::string line = fmt::format("{} = [{}]\n", key_text(key), join(items, ", "));
  return line.size() <= line_length
             ? line
             : fmt::format("{} = [\n    {},\n]\n", key_text(key), join(items, ",\n    "));
}

}  // namespace

std::string toml_table(const std::string& header, const Json& table) {
  std::string own;
  std::string inner;
  for (const auto& [key, value] : table.items()) {
    if (value.empty() || (value.is_string() && value.get<std::string>().empty())) {
      continue;
    }
    if (value.is_object()) {
      inner += toml_table(fmt::format("{}.{}]", header.substr(0, header.size() - 1), key_text(key)),
                          value);
    } else {
      own += entry(key, value);
    }
  }
  return (own.empty() && !inner.empty() ? "" : fmt::format("\n{}\n{}", header, own)) + inner;
}

}  // namespace kbuild
