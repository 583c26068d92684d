#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <functional>
#include <map>
#include <random>
#include <string>

#include "spec/project.hpp"
#include "support/reporter.hpp"

namespace kbuild {

using Catch::Matchers::ContainsSubstring;

inline constexpr const char* general_table = R"([general]
name = "demo"
edition = 5
version = 1
license = "MIT"
backends = ["cpu", "cuda", "rocm"]
)";

inline Node toml(const std::string& text) {
  return parse_toml({.path = "build.toml", .text = text});
}
inline Node yaml(const std::string& text) {
  return parse_yaml({.path = "build.yaml", .text = text});
}

// As the user would see it.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return describe(error);
  }
  return "no error";
}

inline std::mt19937 seeded() {
  return std::mt19937(20260101);  // NOLINT(bugprone-random-generator-seed): tests must repeat
}

inline std::string random_text(std::mt19937& random, std::string_view alphabet,
                               std::size_t longest) {
  std::string text(random() % (longest + 1), ' ');
  for (char& letter : text) {
    letter = alphabet[random() % alphabet.size()];
  }
  return text;
}

class Folder : public TempDir {
 public:
  explicit Folder(const std::map<std::string, std::string>& files = {})
      : TempDir(fs::temp_directory_path(), "kbuild-test-") {
    for (const auto& [name, text] : files) {
      write_file(path() / name, text);
    }
  }
};

class RecordingReporter : public Reporter {
 public:
  std::string said;

  void notice(const std::string& text) override { said += text + '\n'; }
  void warning(const std::string& text) override { notice(text); }
  void error(const Error& failure) override { notice(failure.what()); }
  void expect(std::size_t /*tasks*/) override {}
  TaskId start(const std::string& /*label*/) override { return 0; }
  void transferred(TaskId /*task*/, std::uint64_t /*bytes*/, std::uint64_t /*total*/) override {}
  void finish(TaskId /*task*/, Outcome /*outcome*/, const std::string& /*output*/) override {}
};

}  // namespace kbuild
