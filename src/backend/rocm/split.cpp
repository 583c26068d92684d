#include "backend/rocm/split.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backend/rocm/hip_steps.hpp"
#include "backend/rocm/images.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

// The kernels that a host object launches, as they are written in source.
std::set<std::string> launched_kernels(const Blob& object) {
  constexpr std::string_view stub = "__device_stub__";
  std::set<std::string> names;
  for (const DefinedSymbol& symbol : ElfFile(object).defined_symbols()) {
    if (symbol.is_function && symbol.name.contains(stub)) {
      names.insert(replace_all(demangled(symbol.name), stub, ""));
    }
  }
  return names;
}

// Unlike nvcc, Clang never reads preprocessed text by itself. That text has the same tokens, but
// not in the same places, and its pragmas are left unexpanded.
void require_same_when_preprocessed(const LeanText& lean) {
  if (!lean.macro_in_pragma.empty()) {
    throw Unprovable("a pragma uses the macro " + lean.macro_in_pragma);
  }
  for (const char* word : {"__builtin_LINE", "__builtin_COLUMN", "__builtin_source_location",
                           "source_location", "SourceLocation"}) {
    if (lean.author_words.contains(word)) {
      throw Unprovable(std::string("it uses ") + word);
    }
  }
}

// Clang embeds the bundle while it compiles the host code, so that pass comes last.
class SplitHip final : public CompileMethod {
 public:
  explicit SplitHip(SplitCompile& compile) : compile_(compile) {}

  void add_nodes() override {
    compile_.list_steps("-###", "@", [this](Strings lines) {
      for (const std::string& line : lines) {
        if (line.contains(": warning: ") && !line.starts_with(' ')) {
          compile_.print(line + '\n');
        }
      }
      std::erase_if(lines, [](const std::string& line) { return !line.starts_with(" \""); });
      steps_ = read_hip_steps(StepList(lines));
      compile_.choose_headers(steps_.passes.back().compile);
      Nodes passes;
      for (const HipSteps::DevicePass& pass : steps_.passes) {
        passes.push_back(compile_.ranked(0, {}, [this, &pass] { device_pass(pass); }));
      }
      compile_.ranked(1, passes, [this] {
        compile_.run(tool_step("bundle", steps_.bundler, images_, HipSteps::bundle),
                     [this](const FileSet& bundle) { host_pass(bundle); });
      });
    });
  }

 private:
  Action device_compile(const Strings& argv) const {
    return compile_.step("hip-device", argv, {in_tmp(HipSteps::device_object)});
  }

  Action tool_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                   const std::string& output) const {
    Action action = compile_.step(name, argv, {in_tmp(output)});
    action.tmp_files = std::move(tmp_files);
    action.inputs.clear();
    action.caching = Caching::never;
    return action;
  }

  Action device_link(const HipSteps::DevicePass& pass, FileSet object) const {
    return tool_step("hip-link", pass.link, std::move(object), HipSteps::device_image);
  }

  void real_pass(const HipSteps::DevicePass& pass) {
    compile_.run(device_compile(pass.compile), [this, &pass](const FileSet& object) {
      compile_.run(device_link(pass, object), [this, &pass](const FileSet& linked) {
        images_.emplace(pass.image, linked.at(HipSteps::device_image));
      });
    });
  }

  // `warnings` are the preprocessor's. They wait, since a fall-back would print them again.
  void lean_pass(const HipSteps::DevicePass& pass, const LeanSourcePtr& lean,
                 const std::string& warnings) {
    require_same_when_preprocessed(lean->facts);
    Action action = device_compile(compiling_preprocessed(pass));
    action.tmp_files.emplace(HipSteps::device_source, lean->text);
    compile_.attempt_lean(action, [this, &pass, lean, warnings](const ActionResult& compiled) {
      const auto checked = [lean, compiled] {
        FileSet object = files_under(compiled.outputs, "/tmp");
        require_settled_order(symbols_in_hip_object(ElfFile(object.at(HipSteps::device_object))),
                              lean->facts);
        return object;
      };
      compile_.graph().compute(checked,
                               [this, &pass, printed = Strings{warnings, compiled.printed}](
                                   const FileSet& files) { link_lean(pass, files, printed); });
    });
  }

  void link_lean(const HipSteps::DevicePass& pass, const FileSet& object, const Strings& printed) {
    compile_.attempt_lean(
        device_link(pass, object), [this, &pass, printed](const ActionResult& linked) {
          for (const std::string& text : printed) {
            compile_.print(text);
          }
          compile_.accept(linked);
          images_.emplace(pass.image, linked.outputs.at(in_tmp(HipSteps::device_image)));
        });
  }

  void device_pass(const HipSteps::DevicePass& pass) {
    if (!compile_.wants_lean()) {
      real_pass(pass);
      return;
    }
    Action preprocess =
        compile_.step("preprocess", preprocessing(pass), {in_tmp(HipSteps::device_source)});
    preprocess.caching = Caching::never;
    compile_.attempt(preprocess, [this, &pass](const ActionResult& real) {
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

  std::optional<std::string> disagreement(const Blob& object) const {
    const std::set<std::string> launched = launched_kernels(object);
    for (const auto& [name, image] : images_) {
      std::set<std::string> held;
      for (const KernelResources& kernel : read_hip_kernels(ElfFile(image))) {
        held.insert(demangled(kernel.name));
      }
      if (!std::ranges::includes(held, launched)) {
        return "a device image lacks a kernel that the host code registers";
      }
    }
    return std::nullopt;
  }

  void host_pass(const FileSet& bundle) {
    Action action = compile_.step("host", steps_.host_compile, compile_.whole_call().outputs);
    action.tmp_files = bundle;
    compile_.attempt(action, [this](const ActionResult& result) {
      compile_.accept(result);
      compile_.graph().compute(
          [this, object = result.outputs.begin()->second, was_lean = compile_.any_pass_was_lean()] {
            return was_lean ? disagreement(object) : std::nullopt;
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
  HipSteps steps_;
  FileSet images_;
};

}  // namespace

std::unique_ptr<CompileMethod> split_hip_call(SplitCompile& compile) {
  return std::make_unique<SplitHip>(compile);
}

}  // namespace kbuild
