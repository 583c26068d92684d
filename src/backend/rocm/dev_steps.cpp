#include "backend/rocm/hip_call.hpp"
#include "backend/rocm/split.hpp"
#include "backend/warnings.hpp"
#include "lean/line_marker.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

constexpr const char* host_object = "host.o";

class HipDevSteps final : public DevSteps {
 public:
  explicit HipDevSteps(StepRunner& runner)
      : runner_(runner), call_(runner), steps_(call_.steps()) {}

  void list(std::function<void()> then) override { call_.list(std::move(then)); }
  std::size_t device_passes() const override { return steps_.passes.size(); }
  const Strings& device_command() const override { return steps_.passes.back().compile; }

  Action preprocess(std::optional<std::size_t> pass) const override {
    return call_.preprocess(pass ? steps_.passes[*pass].compile : steps_.host_compile);
  }

  void require_same_as_source(const LeanText& lean) const override {
    require_same_when_preprocessed(lean);
  }

  Action compile_text(std::size_t pass, const Blob& preprocessed) const override {
    return call_.compile_text(steps_.passes[pass], for_clang(preprocessed));
  }

  void compile_source(std::size_t pass, std::function<void(const FileSet&)> then) override {
    runner_.run(call_.compile_source(steps_.passes[pass]), std::move(then));
  }

  DeviceCode read_code(FileSet outputs) const override {
    const Blob object = outputs.at(HipSteps::device_object);
    return describe_code(std::move(outputs), object, symbols_in_hip_object(ElfFile(object)));
  }

  void require_real(const DeviceCode& code, const LeanText& lean) const override {
    const ElfFile object(code.code);
    require_settled_order(symbols_in_hip_object(object), lean);
    if (const Strings names = object.undefined_symbols(); !names.empty()) {
      throw Unprovable("its device code lacks " + demangled(names.front()));
    }
  }

  void pack(const std::vector<DeviceCode>& passes, std::function<void(const Blob&)> then) override {
    Nodes links;
    for (std::size_t i = 0; i < passes.size(); ++i) {
      links.push_back(runner_.run(
          call_.link(steps_.passes[i], passes[i].files), [this, i](const FileSet& linked) {
            images_.insert_or_assign(steps_.passes[i].image, linked.at(HipSteps::device_image));
          }));
    }
    runner_.graph().after(links, [this, then] {
      runner_.run(call_.bundle(images_),
                  [then](const FileSet& bundle) { then(bundle.begin()->second); });
    });
  }

  std::string fat_binary_section() const override { return ".hip_fatbin"; }

  void compile_host(HostPass host, Continuation then) override {
    // Clang answers from the source, whose columns no outline of preprocessed text has.
    if (const std::string& word = host.lean->facts.word_asking_for_place; !word.empty()) {
      throw Unprovable("it asks for its place through " + word);
    }
    if (!host.lean->facts.macro_in_pragma.empty()) {
      runner_.attempt(host_step(steps_.host_compile), std::move(then));
      return;
    }
    Action lean = host_step(compiling_preprocessed(steps_.host_compile));
    lean.tmp_files.emplace(HipSteps::device_source, for_clang(host.lean->text));
    runner_.attempt(std::move(lean), [this, then = std::move(then)](const ActionResult& result) {
      if (result.succeeded() && doubtful_warning(result.printed)) {
        runner_.attempt(host_step(steps_.host_compile), then);
      } else {
        then(result);
      }
    });
  }

  Outline::Compiler treatment_in(const Blob& /*object*/) const override {
    return {.instantiates_from_kernels = true};
  }

  std::optional<std::string> disagreement(const Blob& object) const override {
    // Clang writes such a type's line and column into __PRETTY_FUNCTION__.
    if (const std::string bytes = object.read();
        bytes.contains("(lambda at ") || bytes.contains("(unnamed ")) {
      return "its host code spells out the place of a lambda or an unnamed type";
    }
    return hip_disagreement(object, images_);
  }

 private:
  Action host_step(Strings argv) const {
    value_of(argv, "-o") = in_tmp(host_object);
    Action action = runner_.step("host", argv, {in_tmp(host_object)});
    action.tmp_files.emplace(HipSteps::bundle, Blob("no device code yet"));
    return action;
  }

  Blob for_clang(const Blob& compact) const {
    return Blob(with_headers_entered(compact.read(), steps_.host_compile.back()));
  }

  StepRunner& runner_;
  HipCall call_;
  const HipSteps& steps_;
  FileSet images_;
};

}  // namespace

std::unique_ptr<DevSteps> hip_dev_steps(StepRunner& runner) {
  return std::make_unique<HipDevSteps>(runner);
}

}  // namespace kbuild
