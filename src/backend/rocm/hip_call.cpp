#include "backend/rocm/hip_call.hpp"

#include <algorithm>

#include "backend/rocm/images.hpp"

namespace kbuild {
namespace {

constexpr std::string_view stub_prefix = "__device_stub__";

// Whether a launch stub's kernel is among `held`. Not all of Clang's names can be demangled, and
// the digits before the prefix may be those of a length and of the word before that.
bool has_kernel_of(const std::string& stub, const std::set<std::string>& held) {
  const std::size_t at = stub.find(stub_prefix);
  const std::string rest = stub.substr(at + stub_prefix.size());
  for (std::size_t start = at; start-- > 0;) {
    const auto length = parse_unsigned(stub.substr(start, at - start));
    if (!length) {
      break;
    }
    if (held.contains(stub.substr(0, start) + std::to_string(*length - stub_prefix.size()) +
                      rest)) {
      return true;
    }
  }
  return held.contains(rest);
}

}  // namespace

void HipCall::list(std::function<void()> then) {
  runner_.list_steps("-###", "@", [this, then = std::move(then)](Strings lines) {
    for (const std::string& line : lines) {
      if (line.contains(": warning: ") && !line.starts_with(' ')) {
        runner_.print(line + '\n');
      }
    }
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with(" \""); });
    steps_ = read_hip_steps(StepList(lines));
    then();
  });
}

Action HipCall::preprocess(const Strings& compile) const {
  Action action =
      runner_.step("preprocess", preprocessing(compile), {in_tmp(HipSteps::device_source)});
  action.caching = Caching::never;
  return action;
}

Action HipCall::compile_source(const HipSteps::DevicePass& pass) const {
  return runner_.step("hip-device", pass.compile, {in_tmp(HipSteps::device_object)});
}

Action HipCall::compile_text(const HipSteps::DevicePass& pass, const Blob& preprocessed) const {
  Action action = compile_source(pass);
  action.argv = compiling_preprocessed(pass.compile);
  action.tmp_files.emplace(HipSteps::device_source, preprocessed);
  return action;
}

Action HipCall::tool_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                          const std::string& output) const {
  Action action = runner_.step(name, argv, {in_tmp(output)});
  action.tmp_files = std::move(tmp_files);
  action.inputs.clear();
  action.caching = Caching::never;
  return action;
}

Action HipCall::link(const HipSteps::DevicePass& pass, FileSet object) const {
  return tool_step("hip-link", pass.link, std::move(object), HipSteps::device_image);
}

Action HipCall::bundle(FileSet images) const {
  return tool_step("bundle", steps_.bundler, std::move(images), HipSteps::bundle);
}

void require_same_when_preprocessed(const LeanText& lean) {
  if (!lean.macro_in_pragma.empty()) {
    throw Unprovable("a pragma uses the macro " + lean.macro_in_pragma);
  }
  if (!lean.word_asking_for_place.empty()) {
    throw Unprovable("it asks for its place through " + lean.word_asking_for_place);
  }
}

std::optional<std::string> hip_disagreement(const Blob& object, const FileSet& images) {
  std::vector<DefinedSymbol> stubs = ElfFile(object).defined_symbols();
  std::erase_if(stubs, [](const DefinedSymbol& symbol) {
    return !symbol.is_function || !symbol.name.contains(stub_prefix);
  });
  for (const auto& [name, image] : images) {
    std::set<std::string> held;
    for (const KernelResources& kernel : read_hip_kernels(ElfFile(image))) {
      held.insert(kernel.name);
    }
    if (!std::ranges::all_of(
            stubs, [&](const DefinedSymbol& stub) { return has_kernel_of(stub.name, held); })) {
      return "a device image lacks a kernel that the host code registers";
    }
  }
  return std::nullopt;
}

}  // namespace kbuild
