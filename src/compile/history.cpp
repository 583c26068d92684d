#include "compile/history.hpp"

#include <fmt/format.h>

#include "store/record.hpp"

namespace kbuild {
namespace {

std::string changed_words(const Strings& before, const Strings& now) {
  Strings words;
  for (const std::string& word : now) {
    append(words, contains(before, word) ? Strings{} : Strings{"now " + word});
  }
  for (const std::string& word : before) {
    append(words, contains(now, word) ? Strings{} : Strings{"no longer " + word});
  }
  return words.empty() ? "" : fmt::format(" ({})", join(words, ", "));
}

}  // namespace

std::optional<CompileHistory> CompileHistory::load(const fs::path& file) {
  const Json record = read_record(file).value_or(Json());
  try {
    return CompileHistory{.key_parts = record.at("key"),
                          .argv = record.at("argv"),
                          .read = record.at("read"),
                          .cost = {.seconds = record.at("seconds"), .peaks = record.at("peaks")},
                          .failed_lean = record.at("failed_lean"),
                          .preamble = record.at("preamble"),
                          .same_preamble = record.at("same_preamble")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

void CompileHistory::save(const fs::path& file) const {
  write_record(file, {{"key", key_parts},
                      {"argv", argv},
                      {"read", read},
                      {"seconds", cost.seconds},
                      {"peaks", cost.peaks},
                      {"failed_lean", failed_lean},
                      {"preamble", preamble},
                      {"same_preamble", same_preamble}});
}

Strings CompileHistory::changed_files(const Action& action) const {
  Strings paths;
  for (const auto& [path, hex] : read) {
    if (action.digest_of(path) != Digest::from_hex(hex)) {
      paths.push_back(path);
    }
  }
  return paths;
}

Strings CompileHistory::changes(const Action& action) const {
  Strings found = changed_files(action);
  for (const auto& [name, value] : action.key_parts()) {
    if (!key_parts.contains(name) || key_parts.at(name) != value) {
      found.push_back(name + (name == "the command" ? changed_words(argv, action.argv) : ""));
    }
  }
  return found;
}

}  // namespace kbuild
