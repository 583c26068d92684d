#include <algorithm>

#include "compile/speedups.hpp"

namespace kbuild {
namespace {

LeanSourcePtr pruned(const Blob& preprocessed) {
  LeanText lean(preprocessed.read());
  Blob text(std::exchange(lean.text, {}));
  return std::make_shared<const LeanSource>(std::move(lean), std::move(text));
}

// What the backends' steps share: the driver's listing, lean headers, and the ways back.
class DriverSteps final : public CompileMethod, public SplitCompile {
 public:
  explicit DriverSteps(Compile& compile) : compile_(compile) {}

  void add_nodes() override {
    lean_ = any_pass_was_lean_ = false;
    graph().fall_back<NotUnderstood>(
        [this] {
          const auto& steps =
              tries_.emplace_back(rules_for(compile_.job().variant.backend).split(*this));
          if (!steps) {
            throw NotUnderstood("its compiler's steps are not known");
          }
          steps->add_nodes();
        },
        [this](const NotUnderstood& reason) { run_whole(reason.what()); });
  }

  StepRunner& runner() override { return compile_; }

  void choose_headers(const Strings& device_compile) override {
    if (compile_.has_noted(Speedup::lean_fallback) || !may_include_torch(compile_)) {
      return;
    }
    const auto flag = flag_against_pruning(device_compile);
    lean_ = !flag;
    if (!lean_) {
      compile_.explain("it uses the real headers, because of the option " + *flag);
    }
  }

  bool wants_lean() const override { return lean_; }
  bool any_pass_was_lean() const override { return any_pass_was_lean_; }
  void note_device_unit() override { compile_.note(Speedup::device_unit); }
  void explain(const std::string& text) override { compile_.explain(text); }

  void try_lean(const Blob& preprocessed, std::function<void(const LeanSourcePtr&)> lean_pass,
                std::function<void()> real_pass) override {
    if (!lean_) {
      real_pass();
      return;
    }
    const auto name = std::make_shared<std::string>();
    const auto use = [=, this](const LeanSourcePtr& lean) {
      *name = name_of(lean->facts);
      if (compile_.previous() && compile_.previous()->failed_lean == *name) {
        if (std::exchange(lean_, false)) {
          compile_.explain("it uses the real headers, since the lean ones did not do last time");
        }
        real_pass();
        return;
      }
      graph().after({graph().after({}, [=] { lean_pass(lean); })},
                    [this] { any_pass_was_lean_ = true; });
    };
    graph().fall_back<Unprovable>(
        [=, this] {
          graph().compute([=] { return pruned(preprocessed); }, use,
                          preprocessed.size() * pruning_overhead);
        },
        [=, this](const Unprovable& reason) {
          if (std::exchange(lean_, false)) {
            compile_.history().failed_lean = *name;
            give_up_lean(reason.what());
          }
          real_pass();
        });
  }

  void attempt_lean(Action step, Continuation then) override {
    compile_.attempt(std::move(step), [this, then = std::move(then)](const ActionResult& result) {
      compile_.require_shortened_success(result, "a device pass does not compile with them");
      then(result);
    });
  }

  void start_again(const std::string& reason) override {
    if (any_pass_was_lean_) {
      give_up_lean(reason);
      add_nodes();
    } else {
      run_whole(reason);
    }
  }

  void finish(const FileSet& outputs) override {
    compile_.note(Speedup::split);
    if (lean_) {
      compile_.note(Speedup::lean);
    }
    compile_.finish_steps(outputs);
  }

 private:
  Graph& graph() { return compile_.graph(); }

  // A failure is remembered under this, so that it lasts until the source's identifiers change.
  std::string name_of(const LeanText& lean) const {
    return KeyHasher("lean 2")
        .add("speed-ups", compile_.whole_call().speedups)
        .add("toolchain", compile_.whole_call().toolchain->digest())
        .add_all("word", {lean.author_words.begin(), lean.author_words.end()})
        .finish()
        .hex();
  }

  void run_whole(const std::string& reason) {
    compile_.explain("it runs in one call, because " + reason);
    compile_.note(Speedup::whole);
    compile_.run_whole();
  }

  void give_up_lean(const std::string& reason) {
    compile_.note(Speedup::lean_fallback);
    compile_.explain("it falls back from the lean headers, because " + reason);
  }

  Compile& compile_;
  std::vector<std::unique_ptr<CompileMethod>> tries_;
  bool lean_ = false;
  bool any_pass_was_lean_ = false;
};

}  // namespace

bool may_include_torch(const Compile& compile) {
  const CompileCommand& command = compile.command();
  return std::ranges::any_of(
      compile.job().cmake.includes->possible_includes({command.source}, command.group->flags),
      [](const std::string& path) { return match(path, "(ATen|THC|c10|torch)/.*").has_value(); });
}

std::optional<std::string> flag_against_pruning(const Strings& argv) {
  const auto found = std::ranges::find_if(argv, [](const std::string& flag) {
    return match(flag,
                 "--?(keep|femit|fkeep|fsanitize|fcoverage-m|fembed|fmodules|fplugin|load|plugin|"
                 "include-pch|default.device|foffload-implicit|hipstdpar|fopenmp).*")
        .has_value();
  });
  return found == argv.end() ? std::nullopt : std::optional(*found);
}

std::unique_ptr<CompileMethod> in_driver_steps(Compile& compile) {
  return std::make_unique<DriverSteps>(compile);
}

}  // namespace kbuild
