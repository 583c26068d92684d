#include "support/shell_words.hpp"

#include <utility>

#include "support/error.hpp"

namespace kbuild {

void throw_needs_shell(std::string_view line) {
  throw Error("CMake planned a command that kbuild cannot run without a shell",
              {.detail = std::string(line), .hint = "simplify the file name or flag in question"});
}

std::vector<Strings> split_commands(std::string_view line) {
  std::vector<Strings> commands(1);
  std::optional<std::string> word;
  bool quoted = false;
  const auto add = [&](std::string_view text) { (word ? *word : word.emplace()).append(text); };
  for (std::size_t i = 0; i < line.size(); ++i) {
    const std::string_view rest = line.substr(i);
    const bool escapes = rest.size() > 1 && rest[0] == '\\' &&
                         (!quoted || std::string_view("$`\"\\").contains(rest[1]));
    if (escapes) {
      add(line.substr(++i, 1));
    } else if (!quoted && rest[0] == '\'' && rest.find('\'', 1) != std::string_view::npos) {
      const std::size_t end = rest.find('\'', 1);
      add(rest.substr(1, end - 1));
      i += end;
    } else if (rest[0] == '"') {
      quoted = !quoted;
      add("");
    } else if (!quoted && rest[0] == ' ') {
      if (word) {
        commands.back().push_back(*std::exchange(word, std::nullopt));
      }
    } else if (!quoted && !word && rest.starts_with("&& ")) {
      commands.emplace_back();
      ++i;
    } else if (std::string_view(quoted ? "$`" : "$`'&|;<>()").contains(rest[0])) {
      throw_needs_shell(line);
    } else {
      add(rest.substr(0, 1));
    }
  }
  if (quoted) {
    throw_needs_shell(line);
  }
  if (word) {
    commands.back().push_back(*word);
  }
  return commands;
}

}  // namespace kbuild
