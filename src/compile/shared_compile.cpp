#include "compile/speedups.hpp"

namespace kbuild {
namespace {

// The layers that hold the host's compiler.
Toolchain compiler_of(const Job& job) {
  return {.layers = job.toolchain.with_only({"base", "gcc"}).layers};
}

// Runs the whole call, but under a key that has the source's preprocessed text in place of the
// toolchain's headers. That is all that g++ takes from any layer but its own. The project's files
// count as they always do.
class SharedCompile final : public CompileMethod {
 public:
  explicit SharedCompile(Compile& compile) : compile_(compile) {}

  void add_nodes() override {
    compile_.graph().fall_back<Unprovable>([this] { preprocess(); },
                                           [this](const Unprovable&) { compile_.run_whole(); });
  }

 private:
  void preprocess() {
    compile_.attempt(preprocess_whole(compile_), [this](const ActionResult& text) {
      if (!text.succeeded()) {
        throw Unprovable("it does not preprocess");
      }
      Action action = compile_.whole_call();
      action.toolchain_use = KeyHasher("preprocessed 1")
                                 .add("compiler", compiler_of(compile_.job()).digest())
                                 .add("text", text.outputs.begin()->second.digest())
                                 .finish();
      compile_.attempt(action, [this](const ActionResult& result) {
        compile_.accept(result);
        if (result.cached) {
          compile_.note(Speedup::shared);
        }
        compile_.finish_steps(result.outputs);
      });
    });
  }

  Compile& compile_;
};

}  // namespace

Strings with_mode(const Strings& call, const Strings& mode, const std::string& output) {
  // CMake ends the command with "-o OBJECT -c SOURCE".
  if (call.at(call.size() - 4) != "-o" || call.at(call.size() - 2) != "-c") {
    throw Unprovable("its command has an unknown form");
  }
  Strings argv(call.begin(), call.end() - 3);
  argv.push_back(output);
  append(argv, mode);
  argv.push_back(call.back());
  return argv;
}

Action preprocess_whole(const Compile& compile) {
  const std::string output = in_tmp("source.ii");
  const Strings argv = with_mode(compile.whole_call().argv, {"-E"}, output);
  Action action = compile.step("preprocess", argv, {output});
  action.caching = Caching::never;
  return action;
}

std::unique_ptr<CompileMethod> shared_between_variants(Compile& compile) {
  const Job& own = compile.job();
  const CompileCommand& command = compile.command();
  const bool has_sibling = std::ranges::any_of(compile.scope().jobs, [&](const Job& job) {
    return job.variant.target.compute.key != own.variant.target.compute.key &&
           job.variant.backend == own.variant.backend &&
           job.variant.target.release.version == own.variant.target.release.version &&
           compiler_of(job).digest() == compiler_of(own).digest();
  });
  if (!has_sibling || !compile.scope().options.reads_cache || !may_include_torch(compile) ||
      own.cmake.id_users.compiled_in.contains(command.source)) {
    return nullptr;
  }
  // A wrong guess costs only the preprocessing. With -g, the object describes more than the text.
  const bool may_need_sdk = std::ranges::any_of(
      own.cmake.includes->possible_includes({command.source}, command.group->flags),
      [](const std::string& path) {
        return match(path, "((ATen|c10)/)?(cuda|hip)[/_.].*").has_value();
      });
  const bool has_unknown_flag =
      std::ranges::any_of(compile.whole_call().argv, [](const std::string& flag) {
        return match(flag, "-g.*|@.*|-B.*|--?specs.*|-f(plugin|modules|profile|auto-profile).*")
            .has_value();
      });
  return may_need_sdk || has_unknown_flag ? nullptr : std::make_unique<SharedCompile>(compile);
}

}  // namespace kbuild
