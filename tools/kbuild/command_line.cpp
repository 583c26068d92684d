#include "command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <map>

#include "support/error.hpp"
#include "support/resources.hpp"

namespace kbuild {

struct CommandLine::State {
  CLI::App root;
  std::map<const CLI::App*, Handler> handlers;
  std::map<std::string, Strings*> passed_on;  // By subcommand.
  bool json = false;
  std::string runner;
};

namespace {

const CLI::App& innermost(const CLI::App* app) {
  const auto chosen = app->get_subcommands();
  return chosen.empty() ? *app : innermost(chosen.front());
}

std::string full_name(const CLI::App& app) {
  return app.get_parent() == nullptr ? app.get_name()
                                     : full_name(*app.get_parent()) + " " + app.get_name();
}

CommandLine::Description describe_app(const CLI::App& app) {
  CommandLine::Description description{
      .name = app.get_name(),
      .help = app.get_formatter()->make_help(&app, full_name(app), CLI::AppFormatMode::Normal)};
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      description.options.push_back("--" + name);
    }
  }
  for (const CLI::App* child : app.get_subcommands({})) {
    description.subcommands.push_back(describe_app(*child));
  }
  return description;
}

UsageError usage_error(const CLI::App& app, const std::string& message) {
  const auto description = describe_app(app);
  Strings choices = description.options;
  for (const auto& child : description.subcommands) {
    choices.push_back(child.name);
  }
  std::string hint = fmt::format("see `{} --help`", full_name(app));
  for (const std::string& word : app.remaining()) {
    if (const auto similar = closest(word.substr(0, word.find('=')), choices)) {
      return UsageError(message,
                        {.hint = fmt::format("did you mean '{}'? If not, {}", *similar, hint)});
    }
  }
  return UsageError(message, {.hint = std::move(hint)});
}

}  // namespace

CommandLine::CommandLine(const std::string& name, const std::string& summary)
    : state_(std::make_shared<State>()), app_(&state_->root) {
  app_->name(name)->description(summary)->require_subcommand(0, 1);
  app_->set_version_flag("-V,--version", fmt::format("{} {}", name, kbuild_version()));
}

CommandLine CommandLine::subcommand(const std::string& name, const std::string& summary) {
  return {state_, app_->add_subcommand(name, summary)};
}

void CommandLine::on_run(Handler handler) { state_->handlers[app_] = std::move(handler); }

void CommandLine::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

void CommandLine::option(const std::string& names, const std::string& label, std::string& value,
                         const std::string& help) {
  app_->add_option(names, value, help)->type_name(label);
}

void CommandLine::required(const std::string& names, const std::string& label, std::string& value,
                           const std::string& help) {
  app_->add_option(names, value, help)->type_name(label)->required();
}

void CommandLine::count(const std::string& names, std::size_t& value, const std::string& help) {
  const auto store = [names, &value](const std::string& text) {
    value = parse_unsigned(text).value_or(largest_count + 1);
    if (value > largest_count) {
      throw UsageError(
          fmt::format("{} takes a whole number up to {}, not '{}'", names, largest_count, text));
    }
  };
  app_->add_option_function<std::string>(names, store, help)->type_name("N");
}

void CommandLine::repeated(const std::string& names, const std::string& label, Strings& values,
                           const std::string& help) {
  app_->add_option(names, values, help)->type_name(label)->allow_extra_args(false);
}

void CommandLine::list(const std::string& names, const std::string& label, Strings& values,
                       const std::string& help) {
  app_->add_option(names, values, help)->type_name(label);
}

void CommandLine::passed_on(Strings& values, const std::string& help) {
  state_->passed_on[app_->get_name()] = &values;
  app_->footer(help);
}

void CommandLine::ignore_case(const std::string& name) {
  app_->get_option(name)->transform([](const std::string& value) { return to_lower(value); });
}

void CommandLine::json_flag() { flag("--json", state_->json, "Print the result as JSON"); }

void CommandLine::runner_option() {
  option("--runner", "NAME", state_->runner,
         "The sandbox: auto (default), bubblewrap, seccomp, podman, docker, or none");
}

std::optional<CommandLine::Invocation> CommandLine::parse(Strings arguments) {
  const auto separator = std::ranges::find(arguments, "--");
  if (separator != arguments.end() && state_->passed_on.contains(arguments.front())) {
    state_->passed_on[arguments.front()]->assign(separator + 1, arguments.end());
    arguments.erase(separator, arguments.end());
  }
  std::ranges::reverse(arguments);
  try {
    app_->parse(arguments);
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw usage_error(innermost(app_), error.what());
  }
  const CLI::App& chosen = innermost(app_);
  const auto handler = state_->handlers.find(&chosen);
  if (handler == state_->handlers.end()) {
    throw UsageError(
        "a subcommand is required",
        {.detail = chosen.help(chosen.get_parent() != nullptr ? app_->get_name() : "")});
  }
  return Invocation{.handler = handler->second, .json = state_->json, .runner = state_->runner};
}

CommandLine::Description CommandLine::describe() const { return describe_app(*app_); }

}  // namespace kbuild
