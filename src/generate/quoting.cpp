#include "generate/quoting.hpp"

namespace kbuild {
namespace {

std::string escape(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.contains(letter)) {
      escaped += '\\';
    }
    escaped += letter;
  }
  return escaped;
}

}  // namespace

std::string cmake_argument(std::string_view text) { return '"' + escape(text, R"(\"$)") + '"'; }

std::string cmake_flags(const Strings& flags) {
  Strings words;
  for (const std::string& flag : flags) {
    words.push_back(escape(flag, R"(\"' ;<)"));
  }
  return cmake_argument("SHELL:" + join(words, " "));
}

bool cmake_can_name(std::string_view path) {
  return path.find_first_of(";|\\") == std::string_view::npos && !path.contains("$<") &&
         !path.contains("$(") && std::ranges::count(path, '[') == std::ranges::count(path, ']');
}

}  // namespace kbuild
