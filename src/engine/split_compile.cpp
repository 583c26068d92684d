#include "engine/split_compile.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "generate/lean_headers.hpp"

namespace kbuild {
namespace {

constexpr const char* lean_folder = "/kbuild/lean";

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

void SplitCompile::choose_headers(Action macro_listing) {
  const Compile::Setting& setting = compile_.setting();
  if (compile_.has_way(Way::lean_fallback)) {
    return;
  }
  const auto headers = lean_headers_for(
      setting.graph().files_seen_from({setting.command.source}, setting.command.group->flags),
      setting.job.variant.backend);
  if (!headers) {
    return;
  }
  KeyHasher name("lean 1");
  hash_files(name.add("toolchain", setting.job.toolchain.digest()), headers->files);
  lean_name_ = name.finish().hex();
  if (compile_.history().failed_lean == lean_name_) {
    compile_.explain("it uses the real headers, since the lean ones did not do last time");
    return;
  }
  lean_folder_ = std::make_shared<InputFolder>(lean_folder, headers->files);
  lean_ = true;

  macro_listing.transient = true;
  Action lean_listing = macro_listing;
  make_lean(lean_listing);
  any_pass_was_lean_ = false;
  const ActionResult lean = compile_.attempt(lean_listing);
  if (!lean.process.succeeded()) {
    give_up_lean("the source does not preprocess with them");
    return;
  }
  lean_ = std::ranges::any_of(lean.read,
                              [](const auto& path) { return path.starts_with(lean_folder); });
  if (!lean_) {
    return;
  }
  const std::string& output = macro_listing.outputs.front();
  if (const auto macro = headers->differing_macro(
          lean.outputs.at(output).read(), compile_.run(macro_listing).outputs.at(output).read())) {
    give_up_lean(fmt::format("they differ from the real ones in the macro {}", *macro));
  }
}

bool SplitCompile::make_lean(Action& pass) {
  if (!lean_) {
    return false;
  }
  // First among the system's folders, and so after the project's own.
  const auto place = pass.argv.begin() + (pass.argv.at(1) == "-cc1" ? 2 : 1);
  pass.argv.insert(place, {"-isystem", lean_folder, "-DAT_PER_OPERATOR_HEADERS"});
  pass.inputs.push_back(lean_folder_);
  any_pass_was_lean_ = true;
  return true;
}

void SplitCompile::give_up_lean(const std::string& reason) {
  if (lean_.exchange(false)) {
    compile_.history().failed_lean = lean_name_;
    compile_.note(Way::lean_fallback);
    compile_.explain("it falls back from the lean headers, because " + reason);
  }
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
