#include <algorithm>

#include "backend/hip_steps.hpp"
#include "backend/kernel_resources.hpp"
#include "engine/speedups.hpp"
#include "engine/split_compile.hpp"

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

    Action macro_listing = device_compile(steps_.passes.back());
    macro_listing.step = "preprocess";
    std::ranges::replace(macro_listing.argv, "-emit-obj", "-E");
    macro_listing.argv.emplace_back("-dM");
    choose_headers(macro_listing);
    unfinished_ = steps_.passes.size();
    for (const HipSteps::DevicePass& pass : steps_.passes) {
      schedule(0, [this, &pass] { device_pass(pass); });
    }
  }

  void restart() override { compile_hip_in_steps(compile_); }

  Action device_compile(const HipSteps::DevicePass& pass) const {
    return compile_.step("hip-device", pass.compile, {in_tmp(HipSteps::device_object)});
  }

  FileSet run_tool(const std::string& name, const Strings& argv, FileSet given,
                   const std::string& output) {
    Action action = compile_.step(name, argv, {in_tmp(output)});
    action.given = std::move(given);
    action.inputs.clear();
    action.transient = true;
    return files_under(compile_.run(action).outputs, "/tmp");
  }

  void device_pass(const HipSteps::DevicePass& pass) {
    Action action = device_compile(pass);
    const bool lean = make_lean(action);
    const ActionResult result = compile_.attempt(action);
    if (lean && !result.process.succeeded() && !was_killed(result.process)) {
      give_up_lean("a device pass does not compile with them");
      device_pass(pass);
      return;
    }
    const Blob image =
        run_tool("hip-link", pass.link, files_under(compile_.accept(result).outputs, "/tmp"),
                 HipSteps::device_image)
            .at(HipSteps::device_image);
    const std::scoped_lock lock(mutex_);
    images_.emplace(pass.image, image);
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
      // Unnamed types are numbered through the whole file.
      if (std::ranges::any_of(held, [](const std::string& text) { return text.contains("$_"); })) {
        return "a kernel takes a lambda or another unnamed type";
      }
      if (!std::ranges::includes(held, launched)) {
        return "a device image lacks a kernel that the host code registers";
      }
    }
    return std::nullopt;
  }

  void host_pass() {
    Action action = compile_.step("host", steps_.host_compile, compile_.whole().outputs);
    action.given = run_tool("bundle", steps_.bundler, images_, HipSteps::bundle);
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
