#include "audit/kernel_likeness.hpp"

#include <algorithm>

namespace kbuild {
namespace {

std::string without_last_brackets(const std::string& name, char opening, char closing) {
  int depth = 0;
  for (std::size_t i = name.size(); name.ends_with(closing) && i-- > 0;) {
    depth += static_cast<int>(name[i] == closing) - static_cast<int>(name[i] == opening);
    if (depth == 0) {
      return name.substr(0, i);
    }
  }
  return name;
}

// Without its namespaces, its template arguments, and the "void" that a template's name has. A name
// that is too long to demangle ends where its template arguments start.
std::string bare_name(const std::string& name) {
  if (name.starts_with("_Z")) {
    std::size_t at = name.find_first_of("123456789");
    while (const auto length =
               at < name.size() ? match(name.substr(at, 4), "([0-9]{1,3}).*") : std::nullopt) {
      at += length->front().size() + std::stoul(length->front());
    }
    return name.substr(0, at);
  }
  const std::string whole = without_last_brackets(without_parameters(name), '<', '>');
  return whole.substr(whole.find_last_of(": ") + 1);
}

}  // namespace

std::string without_parameters(const std::string& name) {
  return without_last_brackets(name, '(', ')');
}

KernelName::KernelName(const std::string& name)
    : bare_(bare_name(name)),
      parameters_(name.substr(without_parameters(name).size())),
      words_(split(name, "<>(), ")) {}

std::optional<std::size_t> KernelName::likeness(const KernelName& other) const {
  constexpr std::size_t for_same_name = 1'000'000;
  if (bare_ != other.bare_ && parameters_ != other.parameters_) {
    return std::nullopt;
  }
  std::size_t score = bare_ == other.bare_ ? for_same_name : 0;
  // An argument that is added in the middle shifts those after it, so this counts from both ends.
  const Strings& theirs = other.words_;
  for (std::size_t i = 0; i < std::min(words_.size(), theirs.size()); ++i) {
    score += words_[i] == theirs[i] ? 1U : 0U;
    score += words_[words_.size() - 1 - i] == theirs[theirs.size() - 1 - i] ? 1U : 0U;
  }
  return score;
}

}  // namespace kbuild
