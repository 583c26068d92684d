#pragma once

#include <functional>
#include <string>

#include "support/json.hpp"
#include "support/process.hpp"

namespace kbuild {

// Hides secrets in messages: those of any URL, and those that kbuild was given, wherever a program
// or a server repeats them. Each way out of kbuild has one, so no message needs care of its own.
class Redactor {
 public:
  // It learns the variables that are named as secrets, and the passwords of all URLs.
  explicit Redactor(const Environment& environment, const Strings& arguments = {});

  std::string operator()(std::string_view message) const;

 private:
  void learn(std::string_view secret);
  void learn_from_urls(std::string_view text);

  Strings known_;  // In lower case, since some messages quote in it. The longest come first.
};

// With `change` applied to each string in it.
Json with_strings(Json value, const std::function<std::string(const std::string&)>& change);

}  // namespace kbuild
