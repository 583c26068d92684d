#include <algorithm>

#include "backend/rocm/hip_steps.hpp"
#include "backend/rocm/images.hpp"
#include "compile/speedups.hpp"
#include "compile/split_compile.hpp"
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
class SplitHip final : public SplitCompile {
 public:
  using SplitCompile::SplitCompile;

 private:
  void plan() override {
    Strings lines = split(listing("-###", "@"), "\n");
    for (const std::string& line : lines) {
      if (line.contains(": warning: ") && !line.starts_with(' ')) {
        compile_.accept({.process = {.output = line + '\n'}});
      }
    }
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with(" \""); });
    steps_ = read_hip_steps(StepList(commands_in(lines)));

    choose_headers(steps_.passes.back().compile);
    unfinished_ = steps_.passes.size();
    for (const HipSteps::DevicePass& pass : steps_.passes) {
      schedule(0, [this, &pass] { device_pass(pass); });
    }
  }

  void restart() override { compile_hip_in_steps(compile_); }

  Action device_compile(const Strings& argv) const {
    return compile_.step("hip-device", argv, {in_tmp(HipSteps::device_object)});
  }

  Action tool_step(const std::string& name, const Strings& argv, FileSet given,
                   const std::string& output) const {
    Action action = compile_.step(name, argv, {in_tmp(output)});
    action.given = std::move(given);
    action.inputs.clear();
    action.transient = true;
    return action;
  }

  Action device_link(const HipSteps::DevicePass& pass, const ActionResult& compiled) const {
    return tool_step("hip-link", pass.link, files_under(compiled.outputs, "/tmp"),
                     HipSteps::device_image);
  }

  std::optional<FileSet> lean_image(const HipSteps::DevicePass& pass) {
    Action preprocess =
        compile_.step("preprocess", preprocessing(pass), {in_tmp(HipSteps::device_source)});
    preprocess.transient = true;
    const ActionResult real = compile_.attempt(preprocess);
    if (!real.process.succeeded()) {
      return std::nullopt;
    }
    return try_lean(real.outputs.at(preprocess.outputs.front()), [&](const LeanText& lean) {
      require_same_when_preprocessed(lean);
      Action action = device_compile(compiling_preprocessed(pass));
      action.given.emplace(HipSteps::device_source, Blob(lean.text));
      const ActionResult compiled = run_lean(action);
      require_settled_order(
          symbols_in_hip_object(ElfFile(compiled.outputs.at(action.outputs.front()))), lean);
      const ActionResult linked = run_lean(device_link(pass, compiled));
      compile_.accept(real);
      compile_.accept(compiled);
      return compile_.accept(linked).outputs;
    });
  }

  void device_pass(const HipSteps::DevicePass& pass) {
    std::optional<FileSet> linked = wants_lean() ? lean_image(pass) : std::nullopt;
    if (!linked) {
      linked = compile_.run(device_link(pass, compile_.run(device_compile(pass.compile)))).outputs;
    }
    const std::scoped_lock lock(mutex_);
    images_.emplace(pass.image, linked->at(in_tmp(HipSteps::device_image)));
    if (--unfinished_ == 0) {
      schedule(1, [this] { host_pass(); });
    }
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

  void host_pass() {
    Action action = compile_.step("host", steps_.host_compile, compile_.whole().outputs);
    action.given = files_under(
        compile_.run(tool_step("bundle", steps_.bundler, images_, HipSteps::bundle)).outputs,
        "/tmp");
    const Blob object = compile_.run(action).outputs.at(action.outputs.front());
    if (const auto reason = any_pass_was_lean() ? disagreement(object) : std::nullopt) {
      start_again(*reason);
    } else {
      finish(object);
    }
  }

  HipSteps steps_;
  std::mutex mutex_;
  std::size_t unfinished_ = 0;
  FileSet images_;
};

}  // namespace

void compile_hip_in_steps(Compile& compile) { std::make_shared<SplitHip>(compile)->start(); }

}  // namespace kbuild
