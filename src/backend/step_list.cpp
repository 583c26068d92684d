#include "backend/step_list.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/shell_words.hpp"

namespace kbuild {
namespace {

// With these, temporary names or the text of dropped headers can reach the object, or a file can
// bring options that are not seen here.
bool forbids_splitting(const std::string& word) {
  const auto is_forbidden = [](const std::string& option) {
    return match(option,
                 "(-g|--generate-line-info|--debug|-debug-info|--device-c|--compile-only|-fgpu-rdc|"
                 "-flto|-lto|-olto|-M|-dependency-file|--?save-temps|-fprofile|-frecord|"
                 "--?coverage|-ftest-coverage|--gdwarf|--?specs|-wrapper|-fplugin|@).*")
        .has_value();
  };
  const bool is_list = word.starts_with("-Wa,") || word.starts_with("-Wp,");
  return std::ranges::any_of(is_list ? split(word, ",") : Strings{word}, is_forbidden);
}

}  // namespace

StepList::StepList(const Strings& lines) {
  for (const std::string& line : lines) {
    try {
      append(commands_, split_commands(line));
    } catch (const Error&) {
      throw NotUnderstood("one of its steps needs a shell");
    }
  }
  for (const Strings& argv : commands_) {
    if (const auto found = std::ranges::find_if(argv, forbids_splitting); found != argv.end()) {
      throw NotUnderstood("of the option " + *found);
    }
  }
}

bool StepList::next_is(std::string_view program) const {
  return next_ < commands_.size() && !commands_[next_].empty() &&
         glob_matches(fmt::format("**/{}", program), commands_[next_].front());
}

Strings StepList::take(std::string_view program) {
  if (!next_is(program)) {
    throw NotUnderstood(fmt::format("its step {} is not {}", next_ + 1, program));
  }
  return commands_[next_++];
}

void StepList::require_end() const {
  if (next_ != commands_.size()) {
    throw NotUnderstood("it has more steps than expected");
  }
}

std::string& value_of(Strings& argv, std::string_view option) {
  const auto found = std::ranges::find(argv, option);
  if (std::ranges::count(argv, option) != 1 || found + 1 == argv.end()) {
    throw NotUnderstood(fmt::format("{} does not get one {}", argv.at(0), option));
  }
  return found[1];
}

void require_self_contained(const Strings& argv) {
  for (std::size_t i = 1; i < argv.size(); ++i) {
    // These two only label the output.
    if (!argv[i - 1].starts_with("--orig_src_") && argv[i].contains('/') &&
        !match(argv[i], "([^/]*=)?(/tmp/[^/]*|/dev/null)")) {
      throw NotUnderstood(
          fmt::format("its step {} may read {}", argv[0].substr(argv[0].rfind('/') + 1), argv[i]));
    }
  }
}

std::string temporary_name(const std::string& path) {
  const auto parts = match(path, R"(/tmp/([^/]*[^/.]))");
  if (!parts) {
    throw NotUnderstood(fmt::format("it uses the file {}", path));
  }
  return parts->front();
}

void replace_word(Strings& argv, const std::string& from, const std::string& to) {
  if (std::ranges::count(argv, from) != 1) {
    throw NotUnderstood(fmt::format("{} does not get {}", argv.front(), from));
  }
  std::ranges::replace(argv, from, to);
}

}  // namespace kbuild
