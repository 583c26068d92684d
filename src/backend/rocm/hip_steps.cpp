#include "backend/rocm/hip_steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace kbuild {
namespace {

constexpr std::string_view compiler = "clang*";
constexpr std::string_view bundler = "clang-offload-bundler*";

}  // namespace

HipSteps read_hip_steps(StepList list) {
  HipSteps steps;
  Strings images;
  do {
    HipSteps::DevicePass pass{.compile = list.take(compiler),
                              .link = list.take("*lld*"),
                              .image = fmt::format("{}.out", images.size())};
    if (!contains(pass.compile, "-fcuda-is-device") || !contains(pass.compile, "-emit-obj") ||
        &value_of(pass.compile, "-x") != &pass.compile.back() - 1) {
      throw NotUnderstood("its device code is compiled in an unknown way");
    }
    const std::string object = in_tmp(HipSteps::device_object);
    replace_word(pass.link, std::exchange(value_of(pass.compile, "-o"), object), object);
    images.push_back(std::exchange(value_of(pass.link, "-o"), in_tmp(HipSteps::device_image)));
    require_self_contained(pass.link);
    steps.passes.push_back(std::move(pass));
  } while (!list.next_is(bundler));

  steps.bundler = list.take(bundler);
  steps.host_compile = list.take(compiler);
  list.require_end();
  for (std::size_t i = 0; i < images.size(); ++i) {
    replace_word(steps.bundler, "-input=" + images[i], "-input=" + in_tmp(steps.passes[i].image));
  }
  const std::string bundle = in_tmp(HipSteps::bundle);
  std::string& embedded = value_of(steps.host_compile, "-fcuda-include-gpubinary");
  replace_word(steps.bundler, "-output=" + std::exchange(embedded, bundle), "-output=" + bundle);
  require_self_contained(steps.bundler);
  return steps;
}

Strings preprocessing(const Strings& compile) {
  Strings argv = compile;
  std::ranges::replace(argv, "-emit-obj", "-E");
  value_of(argv, "-o") = in_tmp(HipSteps::device_source);
  return argv;
}

Strings compiling_preprocessed(const Strings& compile) {
  // Clang would include those files and expand those macros a second time.
  Strings argv;
  for (std::size_t i = 0; i + 3 < compile.size(); ++i) {
    const std::string& word = compile[i];
    if (match(word, "-[DU]|--?(include|imacros)")) {
      ++i;
    } else if (!match(word, "-[DU].*|--?(include|imacros).*")) {
      argv.push_back(word);
    }
  }
  // Nearly every source would get one of these from its macros, or for code that only dropped code
  // uses, and so lose its speed-ups to doubtful_warning().
  append(argv, {"-Wno-parentheses-equality", "-Wno-self-assign", "-Wno-tautological-compare",
                "-Wno-constant-logical-operand", "-Wno-unused-value", "-Wno-unused-function"});
  append(argv, {"-undef", "-x", "hip-cpp-output", in_tmp(HipSteps::device_source)});
  return argv;
}

}  // namespace kbuild
