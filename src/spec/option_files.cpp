#include "spec/option_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "spec/flags.hpp"

namespace kbuild {
namespace {

constexpr std::size_t most_files = 100;

enum class Reader : std::uint8_t { gcc_or_clang, nvcc };

// From a file, but not from its command line, nvcc takes a second layer of quotes off each word.
std::string without_inner_quotes(std::string_view word) {
  std::string result;
  bool quoted = false;
  for (std::size_t i = 0; i < word.size(); ++i) {
    if (word[i] == '\\') {
      result += word.substr(i++, 2);
    } else if (word[i] == '"') {
      quoted = !quoted;
    } else {
      result += quoted && word[i] == ',' ? "\\," : word.substr(i, 1);
    }
  }
  return result;
}

// Quotes hold a word together, and a backslash escapes.
Strings words_in(std::string_view text, Reader reader) {
  const std::string_view quotes = reader == Reader::nvcc ? "\"" : "\"'";
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  Strings words(1);
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) {
      words.back() += text[++i];
    } else if (quote == 0 ? quotes.contains(text[i]) : text[i] == quote) {
      quote = quote == 0 ? text[i] : '\0';
    } else if (quote == 0 && std::isspace(static_cast<unsigned char>(text[i])) != 0) {
      words.emplace_back();
    } else {
      words.back() += text[i];
    }
  }
  if (reader == Reader::nvcc) {
    std::ranges::transform(words, words.begin(), without_inner_quotes);
  }
  std::erase(words, "");
  return words;
}

// `expand` gets an option and its separate value as one text.
std::vector<Entry> expand_all(const std::vector<Entry>& flags,
                              const std::function<std::optional<Strings>(const Entry&)>& expand) {
  std::vector<Entry> result;
  for (auto flag = flags.begin(); flag != flags.end();) {
    const bool has_value = flag + 1 != flags.end() && (forwards_next_flag(flag->text) ||
                                                       match(flag->text, "--options-file|-optf"));
    const auto next = flag + (has_value ? 2 : 1);
    if (const auto words =
            expand({.text = join(texts_of(std::vector(flag, next)), " "), .where = flag->where})) {
      for (const std::string& word : *words) {
        result.push_back({.text = word, .where = flag->where});
      }
    } else {
      result.insert(result.end(), flag, next);
    }
    flag = next;
  }
  return result;
}

// Expands one entry of a spec, with all the files that it leads to.
class Expander {
 public:
  Expander(const FileSet& sources, Location where) : sources_(sources), where_(std::move(where)) {}

  // Nothing if `flag` names no file, or one that must stay a file.
  std::optional<Strings> expand(const std::string& flag) {
    if (const auto names = match(flag, "@(.+)|(--options-file|-optf)[= ](.+)")) {
      return flag.starts_with('@') ? words_of({names->front()}, Reader::gcc_or_clang)
                                   : words_of(split(names->back(), ","), Reader::nvcc);
    }
    const auto forwarded =
        match(flag, "(-X[a-z]+|--[a-z]+-options|-W[ap])[=, ](.*[, ])?@([^, ]+).*");
    auto words = forwarded ? words_of({forwarded->back()}, Reader::gcc_or_clang) : std::nullopt;
    // nvcc would cut other words apart.
    if (!words || !match(flag, "(-Xcompiler|--compiler-options)[= ]@[^, ]+") ||
        join(*words, "").find_first_of(", \"'\\") != std::string::npos) {
      return std::nullopt;
    }
    for (std::string& word : *words) {
      word.insert(0, "-Xcompiler=");
    }
    return words;
  }

 private:
  std::optional<Strings> words_of(const Strings& names, Reader reader) {
    std::vector<Entry> words;
    for (const std::string& name : names) {
      // Compilers work in /build, and see the sources in /project/src.
      const auto path = match((fs::path("/build") / name).lexically_normal().string(),
                              "/(project/src|build/hip)/(.+)");
      const auto file = path ? sources_.find(path->back()) : sources_.end();
      if (file == sources_.end()) {
        return std::nullopt;
      }
      if (++opened_ > most_files) {
        throw Error(
            fmt::format("this flag leads to more than {} option files", most_files),
            {.where = where_, .hint = fmt::format("see whether {} names itself", file->first)});
      }
      for (const std::string& word : words_in(file->second.read(), reader)) {
        words.push_back({.text = word, .where = where_});
        require_portable_flag(words.back());
      }
    }
    return texts_of(expand_all(words, [this](const Entry& flag) { return expand(flag.text); }));
  }

  const FileSet& sources_;
  Location where_;
  std::size_t opened_ = 0;
};

}  // namespace

std::vector<Entry> with_option_files(const std::vector<Entry>& flags, const FileSet& sources) {
  return expand_all(
      flags, [&](const Entry& flag) { return Expander(sources, flag.where).expand(flag.text); });
}

}  // namespace kbuild
