#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/text.hpp"

namespace CLI {
class App;
}

namespace kbuild {

struct Context;

// Declares a command's arguments. It keeps CLI11, which is slow to compile, in one source file.
class CommandLine {
 public:
  static constexpr std::size_t largest_count = 4096;

  using Handler = std::function<int(Context&)>;

  CommandLine(const std::string& name, const std::string& summary);

  CommandLine subcommand(const std::string& name, const std::string& summary);
  void on_run(Handler handler);

  // `names` is like "-j,--jobs". A name without dashes makes a positional argument.
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& label, std::string& value,
              const std::string& help);
  void required(const std::string& names, const std::string& label, std::string& value,
                const std::string& help);
  void count(const std::string& names, std::size_t& value, const std::string& help);
  // One value each time the option is given.
  void repeated(const std::string& names, const std::string& label, Strings& values,
                const std::string& help);
  // All the values that follow.
  void list(const std::string& names, const std::string& label, Strings& values,
            const std::string& help);
  // Takes all that follows "--", untouched.
  void passed_on(Strings& values, const std::string& help);
  // For an option, added before, whose values are all written in lower case.
  void ignore_case(const std::string& name);
  void json_flag();
  void runner_option();

  struct Invocation {
    Handler handler;
    bool json = false;
    std::string runner;
  };

  // Nothing if help or the version was asked for, and has been printed. Throws UsageError.
  std::optional<Invocation> parse(Strings arguments);

  // For shell completion and the reference.
  struct Description {
    std::string name;
    std::string help;
    Strings options;
    std::vector<Description> subcommands;
  };
  Description describe() const;

 private:
  struct State;
  CommandLine(std::shared_ptr<State> state, CLI::App* app) : state_(std::move(state)), app_(app) {}

  std::shared_ptr<State> state_;
  CLI::App* app_;
};

}  // namespace kbuild
