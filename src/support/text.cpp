#include "support/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <regex.h>

#include <cctype>
#include <charconv>
#include <map>
#include <numeric>
#include <utility>

#include "support/error.hpp"

namespace kbuild {
namespace {

class Regex {
 public:
  explicit Regex(const char* pattern) {
    if (regcomp(&compiled_, fmt::format("^({})$", pattern).c_str(), REG_EXTENDED) != 0) {
      throw Error(fmt::format("invalid regular expression {}", pattern));
    }
  }
  Regex(Regex&&) = delete;
  ~Regex() { regfree(&compiled_); }

  const regex_t& compiled() const { return compiled_; }

 private:
  regex_t compiled_{};
};

// Swapping two neighbours counts as one edit.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::ranges::iota(row, std::size_t{0});
  std::vector<std::size_t> above = row;
  for (std::size_t i = 1; i <= from.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min(
          {above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1), above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

Strings split(std::string_view text, std::string_view separators, Empty empty) {
  Strings parts;
  while (true) {
    const std::size_t end = text.find_first_of(separators);
    const std::string_view part = text.substr(0, end);
    if (!part.empty() || empty == Empty::keep) {
      parts.emplace_back(part);
    }
    if (end == std::string_view::npos) {
      return parts;
    }
    text.remove_prefix(end + 1);
  }
}

std::string join(const Strings& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

// Not std::regex, which overflows the stack on long input.
std::optional<Strings> match(std::string_view text, const char* pattern) {
  // Compiling takes far longer than matching, and the program has few patterns.
  thread_local std::map<std::string, Regex, std::less<>> known;
  const regex_t& compiled = known.try_emplace(pattern, pattern).first->second.compiled();
  std::vector<regmatch_t> spans(compiled.re_nsub + 1);
  const std::string subject(text);
  if (subject.contains('\0') ||
      regexec(&compiled, subject.c_str(), spans.size(), spans.data(), 0) != 0) {
    return std::nullopt;
  }
  Strings groups;
  for (std::size_t i = 2; i < spans.size(); ++i) {
    const auto [start, end] = spans[i];
    groups.push_back(start < 0 ? "" : std::string(subject.begin() + start, subject.begin() + end));
  }
  return groups;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc{} || end != text.end()) {
    return std::nullopt;
  }
  return value;
}

bool glob_matches(std::string_view pattern, std::string_view path) {
  const Strings segments = split(path, "/");
  // matched[n]: the pattern so far matches the first n segments.
  std::vector<bool> matched(segments.size() + 1);
  matched[0] = true;
  for (const std::string& part : split(pattern, "/")) {
    std::vector<bool> next(matched.size());
    for (std::size_t n = 0; n < matched.size(); ++n) {
      next[n] = part == "**" ? matched[n] || (n > 0 && next[n - 1])
                             : n > 0 && matched[n - 1] &&
                                   fnmatch(part.c_str(), segments[n - 1].c_str(), 0) == 0;
    }
    matched = std::move(next);
  }
  return matched.back();
}

std::string in_known_case(std::string_view word, const Strings& choices) {
  const auto is_same = [&](const std::string& choice) {
    return to_lower(choice) == to_lower(word);
  };
  return std::ranges::count_if(choices, is_same) == 1 ? *std::ranges::find_if(choices, is_same)
                                                      : std::string(word);
}

std::optional<std::string> closest(std::string_view word, const Strings& choices) {
  std::optional<std::string> best;
  std::size_t limit = std::max<std::size_t>(2, word.size() / 3);
  for (const std::string& choice : choices) {
    if (word.size() > choice.size() + limit) {
      continue;
    }
    const std::size_t distance = edit_distance(to_lower(word), to_lower(choice));
    if (distance < limit || (distance == limit && !best)) {
      best = choice;
      limit = distance;
    }
  }
  return best;
}

std::string suggest(std::string_view word, const Strings& choices) {
  if (const auto best = closest(word, choices)) {
    return fmt::format("did you mean '{}'?", *best);
  }
  return choices.empty() ? "remove it" : fmt::format("choose from: {}", join(choices, ", "));
}

std::string quote_command(const Strings& argv) {
  Strings words;
  for (const std::string& word : argv) {
    const bool plain = !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
      return std::isalnum(letter) != 0 ||
             std::string_view("_-+=/.,:@%").contains(static_cast<char>(letter));
    });
    words.push_back(plain ? word : "'" + replace_all(word, "'", R"('\'')") + "'");
  }
  return join(words, " ");
}

std::string format_bytes(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) {
    return fmt::format("{:.1f} GB", size / 1e9);
  }
  return size >= 1e6 ? fmt::format("{:.0f} MB", size / 1e6) : fmt::format("{:.0f} kB", size / 1e3);
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_table(const std::vector<Strings>& rows) {
  std::vector<std::size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const Strings& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += fmt::format("{:{}}  ", row[i], widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace kbuild
