#include "compile/split_compile.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kbuild {
namespace {

// Without Torch's headers there is little to drop. A wrong guess costs only time.
bool may_include_torch(const Compile::Setting& setting) {
  const Strings& flags = setting.command.group->flags;
  return std::ranges::any_of(
      possible_includes(setting.graph().files_seen_from({setting.command.source}, flags), flags),
      [](const std::string& path) { return match(path, "(ATen|THC|c10|torch)/.*").has_value(); });
}

// With these, code that nothing uses can leave a trace, or host code can be device code.
bool needs_unused_code(const std::string& flag) {
  return match(flag,
               "--?(keep|femit|fkeep|fsanitize|fcoverage-m|fembed|fmodules|fplugin|load|plugin|"
               "include-pch|default.device|foffload-implicit|hipstdpar|fopenmp).*")
      .has_value();
}

}  // namespace

void SplitCompile::start() {
  try {
    plan();
  } catch (const NotUnderstood& reason) {
    run_whole(reason.what());
  }
}

void SplitCompile::run_whole(const std::string& reason) {
  compile_.explain("it runs in one call, because " + reason);
  compile_.note(Way::whole);
  compile_.run_whole();
}

std::string SplitCompile::listing(const std::string& flag, const std::string& from_file) {
  Action action = compile_.step("list-steps", compile_.whole().argv, {});
  // A command that opens no file at all would count as having read every input.
  action.given.emplace("listing", Blob(flag));
  action.argv.push_back(from_file + in_tmp("listing"));
  action.keeps_log = true;
  const ActionResult result = compile_.attempt(action);
  if (!result.process.succeeded()) {
    throw NotUnderstood("the driver does not list its steps");
  }
  return result.outputs.at(log_output).read();
}

std::vector<Strings> SplitCompile::commands_in(const Strings& lines) {
  std::vector<Strings> commands;
  for (const std::string& line : lines) {
    try {
      append(commands, split_commands(line));
    } catch (const Error&) {
      throw NotUnderstood("one of its steps needs a shell");
    }
  }
  return commands;
}

void SplitCompile::schedule(std::int64_t rank, Compile::Task task) {
  compile_.schedule(rank, [self = shared_from_this(), task = std::move(task)] { task(); });
}

void SplitCompile::choose_headers(const Strings& device_compile) {
  if (compile_.has_way(Way::lean_fallback) || !may_include_torch(compile_.setting())) {
    return;
  }
  const auto flag = std::ranges::find_if(device_compile, needs_unused_code);
  lean_ = flag == device_compile.end();
  if (!lean_) {
    compile_.explain("it uses the real headers, because of the option " + *flag);
  }
}

std::optional<FileSet> SplitCompile::try_lean(
    const Blob& preprocessed, const std::function<FileSet(const LeanText&)>& compile) {
  if (!lean_) {
    return std::nullopt;
  }
  std::string name;
  try {
    const LeanText lean(preprocessed.read());
    name = KeyHasher("lean 2")
               .add("speed-ups", compile_.whole().speedups)
               .add("toolchain", compile_.setting().job.toolchain.digest())
               .add_all("word", {lean.author_words.begin(), lean.author_words.end()})
               .finish()
               .hex();
    if (compile_.previous() && compile_.previous()->failed_lean == name) {
      if (lean_.exchange(false)) {
        compile_.explain("it uses the real headers, since the lean ones did not do last time");
      }
      return std::nullopt;
    }
    FileSet outputs = compile(lean);
    any_pass_was_lean_ = true;
    return outputs;
  } catch (const Unprovable& reason) {
    if (lean_.exchange(false)) {
      compile_.history().failed_lean = name;
      give_up_lean(reason.what());
    }
    return std::nullopt;
  }
}

ActionResult SplitCompile::run_lean(Action action) {
  ActionResult result = compile_.attempt(std::move(action));
  if (was_killed(result.process)) {
    compile_.accept(result);
  }
  if (!result.process.succeeded()) {
    throw Unprovable("a device pass does not compile with them");
  }
  return result;
}

void SplitCompile::give_up_lean(const std::string& reason) {
  compile_.note(Way::lean_fallback);
  compile_.explain("it falls back from the lean headers, because " + reason);
}

void SplitCompile::start_again(const std::string& reason) {
  if (any_pass_was_lean_) {
    give_up_lean(reason);
    restart();
  } else {
    run_whole(reason);
  }
}

void SplitCompile::finish(const Blob& object) {
  compile_.note(Way::split);
  if (lean_) {
    compile_.note(Way::lean);
  }
  compile_.finish({{compile_.setting().command.object, object}});
}

}  // namespace kbuild
