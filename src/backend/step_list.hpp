#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "exec/action.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace kbuild {

// A compiler's driver would do something that kbuild cannot repeat step by step.
class NotUnderstood : public Error {
 public:
  using Error::Error;
};

// The commands that a driver says it would run, taken in order. Each member can throw
// NotUnderstood.
class StepList {
 public:
  // From lines for the shell. Refuses debug information, link-time and relocatable code, and
  // further output files.
  explicit StepList(const Strings& lines);

  bool next_is(std::string_view program) const;
  Strings take(std::string_view program);
  void require_end() const;

 private:
  std::vector<Strings> commands_;
  std::size_t next_ = 0;
};

// The word after `option`.
std::string& value_of(Strings& argv, std::string_view option);

// `from` must stand exactly once.
void replace_word(Strings& argv, const std::string& from, const std::string& to);

// For a step that runs without the project's files and Torch's.
void require_self_contained(const Strings& argv);

// The name of a file that lies directly in /tmp.
std::string temporary_name(const std::string& path);

}  // namespace kbuild
