#include "backend/warnings.hpp"
#include "compile/speedups.hpp"
#include "lean/line_marker.hpp"

namespace kbuild {
namespace {

constexpr const char* preprocessed = "source.ii";

Blob pruned(const Blob& real) {
  const LeanText lean(real.read(), Purpose::host_pass);
  if (!lean.word_asking_for_place.empty()) {
    throw Unprovable("it asks for its place through " + lean.word_asking_for_place);
  }
  return Blob(compacted(lean.text));
}

// A C++ source of a --dev build, compiled from its preprocessed text less the library code that it
// does not name.
class PrunedCompile final : public CompileMethod {
 public:
  explicit PrunedCompile(Compile& compile) : compile_(compile), argv_(compile.whole_call().argv) {}

  void add_nodes() override {
    compile_.graph().fall_back<Unprovable>(
        [this] { preprocess(); },
        [this](const Unprovable& reason) {
          compile_.explain(std::string("it uses the real headers, because ") + reason.what());
          compile_.run_whole();
        });
  }

 private:
  void preprocess() {
    compile_.run(preprocess_whole(compile_), [this](const FileSet& files) {
      const Blob real = files.begin()->second;
      compile_.graph().compute([real] { return pruned(real); },
                               [this](const Blob& lean) { compile_lean(lean); },
                               real.size() * pruning_overhead);
    });
  }

  void compile_lean(const Blob& text) {
    Strings argv(argv_.begin(), argv_.end() - 1);
    // The text has lost its "fall through" comments.
    append(argv, {"-Wno-implicit-fallthrough", "-x", "c++-cpp-output", in_tmp(preprocessed)});
    Action action = compile_.step("host", argv, compile_.whole_call().outputs);
    action.tmp_files.emplace(preprocessed, text);
    compile_.attempt(action, [this](const ActionResult& result) {
      compile_.require_shortened_success(result, "it does not compile with lean ones");
      require_trusted_warnings(result.printed);
      compile_.accept(result);
      compile_.note(Speedup::host_pruned);
      compile_.finish_steps(result.outputs);
    });
  }

  Compile& compile_;
  Strings argv_;
};

// Pruning may change what GCC inlines, which matters only to code whose speed does.
bool is_built_for_speed(const Compile& compile) {
  const Strings& argv = compile.whole_call().argv;
  const auto level = std::ranges::find_last_if(
      argv, [](const std::string& flag) { return flag.starts_with("-O"); });
  return level.empty() || (level.front() != "-O0" && level.front() != "-O1");
}

}  // namespace

std::unique_ptr<CompileMethod> with_pruned_headers(Compile& compile) {
  const bool is_cpu_kernel =
      compile.job().variant.backend == Backend::cpu && is_built_for_speed(compile) &&
      compile.command().group->components != Strings{compile.scope().project.spec.binding.name};
  const bool suits = !is_cpu_kernel && may_include_torch(compile) &&
                     std::ranges::none_of(compile.whole_call().argv, [](const std::string& flag) {
                       return match(flag, "-g.*|@.*|-f(keep|plugin|modules).*").has_value();
                     });
  return suits ? std::make_unique<PrunedCompile>(compile) : nullptr;
}

}  // namespace kbuild
