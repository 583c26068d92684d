#include "backend/rocm/split.hpp"

#include "backend/rocm/hip_call.hpp"
#include "backend/warnings.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

// Clang embeds the bundle while it compiles the host code, so that pass comes last.
class SplitHip final : public CompileMethod {
 public:
  explicit SplitHip(SplitCompile& compile)
      : compile_(compile), runner_(compile.runner()), call_(runner_), steps_(call_.steps()) {}

  void add_nodes() override {
    call_.list([this] {
      compile_.choose_headers(steps_.passes.back().compile);
      Nodes passes;
      for (const HipSteps::DevicePass& pass : steps_.passes) {
        passes.push_back(runner_.ranked(0, {}, [this, &pass] { device_pass(pass); }));
      }
      runner_.ranked(1, passes, [this] {
        runner_.run(call_.bundle(images_), [this](const FileSet& bundle) { host_pass(bundle); });
      });
    });
  }

 private:
  void real_pass(const HipSteps::DevicePass& pass) {
    runner_.run(call_.compile_source(pass), [this, &pass](const FileSet& object) {
      runner_.run(call_.link(pass, object), [this, &pass](const FileSet& linked) {
        images_.emplace(pass.image, linked.at(HipSteps::device_image));
      });
    });
  }

  // `warnings` are the preprocessor's. They wait, since a fall-back would print them again.
  void lean_pass(const HipSteps::DevicePass& pass, const LeanSourcePtr& lean,
                 const std::string& warnings) {
    require_same_when_preprocessed(lean->facts);
    compile_.attempt_lean(call_.compile_text(pass, lean->text), [this, &pass, lean, warnings](
                                                                    const ActionResult& compiled) {
      require_trusted_warnings(compiled.printed);
      const auto checked = [lean, compiled] {
        FileSet object = files_under(compiled.outputs, "/tmp");
        require_settled_order(symbols_in_hip_object(ElfFile(object.at(HipSteps::device_object))),
                              lean->facts);
        return object;
      };
      runner_.graph().compute(checked,
                              [this, &pass, printed = Strings{warnings, compiled.printed}](
                                  const FileSet& files) { link_lean(pass, files, printed); });
    });
  }

  void link_lean(const HipSteps::DevicePass& pass, const FileSet& object, const Strings& printed) {
    compile_.attempt_lean(
        call_.link(pass, object), [this, &pass, printed](const ActionResult& linked) {
          for (const std::string& text : printed) {
            runner_.print(text);
          }
          runner_.accept(linked);
          images_.emplace(pass.image, linked.outputs.at(in_tmp(HipSteps::device_image)));
        });
  }

  void device_pass(const HipSteps::DevicePass& pass) {
    if (!compile_.wants_lean()) {
      real_pass(pass);
      return;
    }
    Action preprocess = call_.preprocess(pass.compile);
    preprocess.argv.emplace_back("-dD");
    runner_.attempt(preprocess, [this, &pass](const ActionResult& real) {
      if (!real.succeeded()) {
        real_pass(pass);
        return;
      }
      compile_.try_lean(
          real.outputs.at(in_tmp(HipSteps::device_source)),
          [this, &pass, warnings = real.printed](const LeanSourcePtr& lean) {
            lean_pass(pass, lean, warnings);
          },
          [this, &pass] { real_pass(pass); });
    });
  }

  void host_pass(const FileSet& bundle) {
    Action action = runner_.step("host", steps_.host_compile, runner_.whole_call().outputs);
    action.tmp_files = bundle;
    runner_.attempt(action, [this](const ActionResult& result) {
      runner_.accept(result);
      runner_.graph().compute(
          [this, object = result.outputs.begin()->second, was_lean = compile_.any_pass_was_lean()] {
            return was_lean ? hip_disagreement(object, images_) : std::nullopt;
          },
          [this, outputs = result.outputs](const std::optional<std::string>& reason) {
            if (reason) {
              compile_.start_again(*reason);
            } else {
              compile_.finish(outputs);
            }
          });
    });
  }

  SplitCompile& compile_;
  StepRunner& runner_;
  HipCall call_;
  const HipSteps& steps_;
  FileSet images_;
};

}  // namespace

std::unique_ptr<CompileMethod> split_hip_call(SplitCompile& compile) {
  return std::make_unique<SplitHip>(compile);
}

}  // namespace kbuild
