#include "porting/type_aliases.hpp"

#include "porting/signatures.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {

void TypeAliases::read(std::string_view text) {
  for (const SourceDirective& directive : directives_in(text)) {
    if (const auto macro = match(directive.operand, "([A-Za-z0-9_]+) +([A-Za-z:][^()#]*)");
        macro && directive.keyword == "define") {
      add(macro->front(), spelled(words_of(macro->back())));
    }
  }
  const Words words = words_of(text);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (word->text != "using" && word->text != "typedef") {
      continue;
    }
    const Words rest(word + 1, std::ranges::find(word, words.end(), ";", &Word::text));
    if (word->text == "using" && rest.size() > 2 && rest[1].text == "=") {
      add(std::string(rest.front().text), spelled({rest.begin() + 2, rest.end()}));
    } else if (word->text == "typedef" && rest.size() > 1 && !match(spelled(rest), ".*[][({].*")) {
      add(std::string(rest.back().text), spelled({rest.begin(), rest.end() - 1}));
    }
  }
}

std::string TypeAliases::expanded(std::string type) const {
  // Aliases may name each other, even in a ring.
  constexpr int deepest = 4;
  for (int depth = 0; depth < deepest; ++depth) {
    Words words = words_of(type);
    for (std::size_t at = 0; at < words.size(); ++at) {
      const auto found = meanings_.find(words[at].text);
      if (found != meanings_.end() && !found->second.empty() &&
          (at == 0 || words[at - 1].text != ":")) {
        words[at].text = found->second;
      }
    }
    std::string text;
    for (const Word& word : words) {
      text.append(word.text).append(" ");
    }
    type = spelled(words_of(text));
  }
  return type;
}

void TypeAliases::add(const std::string& name, const std::string& meaning) {
  if (const auto [entry, is_new] = meanings_.emplace(name, meaning);
      !is_new && entry->second != meaning) {
    entry->second.clear();
  }
}

}  // namespace kbuild
