#include "porting/signatures.hpp"

#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

bool is_name(std::string_view text) { return match(text, "[A-Za-z_][A-Za-z0-9_]*").has_value(); }

Parameter parameter_of(Words words) {
  words.erase(std::ranges::find(words, "=", &Word::text), words.end());
  const std::string type = spelled({words.begin(), words.end() - (words.empty() ? 0 : 1)});
  const bool is_named = !match(type, "(const)?|.*::") && is_name(words.back().text) &&
                        !match(words.back().text, "int|long|short|char|double|const");
  return is_named ? Parameter{.type = type, .name = std::string(words.back().text)}
                  : Parameter{.type = spelled(words)};
}

}  // namespace

Words words_of(std::string_view text) {
  const std::vector<SourceDirective> directives = directives_in(text);
  auto directive = directives.begin();
  Words words;
  for (std::size_t at = 0; at < text.size();) {
    if (directive != directives.end() && at >= directive->start) {
      at = std::max(at, (directive++)->end);
      continue;
    }
    const Piece piece = first_piece(text.substr(at));
    if (piece.kind != Piece::Kind::blank) {
      words.push_back({.text = text.substr(at, piece.length), .offset = at});
    }
    at += piece.length;
  }
  return words;
}

Bracketed bracketed(const Words& words, std::size_t open) {
  Bracketed result{.parts = {{}}};
  int depth = 0;
  int angles = 0;
  for (result.close = open + 1; result.close < words.size(); ++result.close) {
    const std::string_view text = words[result.close].text;
    depth += static_cast<int>(text == "(" || text == "{" || text == "[") -
             static_cast<int>(text == ")" || text == "}" || text == "]");
    if (depth < 0) {
      break;
    }
    if (depth == 0) {
      angles = std::max(0, angles + static_cast<int>(text == "<") - static_cast<int>(text == ">"));
    }
    if (text == "," && depth == 0 && angles == 0) {
      result.parts.emplace_back();
    } else {
      result.parts.back().push_back(words[result.close]);
    }
  }
  std::erase_if(result.parts, [](const Words& part) { return part.empty(); });
  return result;
}

std::string spelled(const Words& words) {
  std::string text;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool needs_space = i > 0 && (words[i - 1].text == "," ||
                                       (is_name(words[i - 1].text) && is_name(words[i].text)));
    text.append(needs_space ? " " : "").append(words[i].text);
  }
  return text;
}

std::vector<Signature> signatures_of(std::string_view name, const Words& words) {
  std::vector<Signature> found;
  Words statement;
  for (std::size_t at = 0; at + 1 < words.size(); ++at) {
    const std::string_view text = words[at].text;
    if (text == name && words[at + 1].text == "(") {
      std::erase_if(statement, [](const Word& word) {
        return match(word.text, R"(static|inline|extern|"C"|[A-Z_]+_(API|EXPORT))").has_value();
      });
      Signature signature{.result = spelled(statement)};
      for (const Words& part : bracketed(words, at + 1).parts) {
        signature.parameters.push_back(parameter_of(part));
      }
      std::erase_if(signature.parameters, [](const Parameter& one) { return one.type == "void"; });
      if (!match(signature.result, "|template.*|.*[=(].*|.*::")) {
        found.push_back(signature);
      }
    }
    if (text == "{" && !match(spelled(statement), R"((inline )?namespace.*|extern"C")")) {
      at = bracketed(words, at).close;
    }
    if (text == ";" || text == "{" || text == "}") {
      statement.clear();
    } else {
      statement.push_back(words[at]);
    }
  }
  return found;
}

}  // namespace kbuild
