#include "backend/cuda/nvcc_call.hpp"
#include "backend/cuda/nvcc_output.hpp"
#include "backend/cuda/split.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

constexpr const char* host_object = "host.o";

class NvccDevSteps final : public DevSteps {
 public:
  explicit NvccDevSteps(StepRunner& runner)
      : runner_(runner), call_(runner), steps_(call_.steps()) {}

  void list(std::function<void()> then) override { call_.list(std::move(then)); }
  std::size_t device_passes() const override { return steps_.passes.size(); }
  const Strings& device_command() const override { return steps_.passes.back().cicc; }

  Action preprocess(std::optional<std::size_t> pass) const override {
    return pass ? call_.preprocess(steps_.passes[*pass].preprocess, NvccSteps::device_source)
                : call_.preprocess(steps_.preprocess, steps_.preprocessed);
  }

  Action compile_text(std::size_t pass, const Blob& preprocessed) const override {
    return call_.cicc(steps_.passes[pass], preprocessed);
  }

  void compile_source(std::size_t pass, std::function<void(const FileSet&)> then) override {
    runner_.run(preprocess(pass), [this, pass, then](const FileSet& text) {
      runner_.run(compile_text(pass, text.begin()->second), then);
    });
  }

  DeviceCode read_code(FileSet outputs) const override {
    const Blob ptx = outputs.at(NvccSteps::device_ptx);
    return describe_code(std::move(outputs), ptx, symbols_in_ptx(ptx.read()));
  }

  void require_real(const DeviceCode& code, const LeanText& lean) const override {
    require_settled_order(symbols_in_ptx(code.code.read()), lean);
  }

  void pack(const std::vector<DeviceCode>& passes, std::function<void(const Blob&)> then) override {
    const NodeId cubins = runner_.graph().after({}, [this, &passes] {
      for (std::size_t i = 0; i < passes.size(); ++i) {
        images_.insert_or_assign(steps_.passes[i].ptx, passes[i].code);
        call_.assemble_ptx(steps_.passes[i], images_);
      }
    });
    runner_.graph().after({cubins}, [this, then] {
      runner_.run(call_.fatbinary(images_),
                  [then](const FileSet& fatbin) { then(fatbin.begin()->second); });
    });
  }

  std::string fat_binary_section() const override { return ".nv_fatbin"; }

  void compile_host(HostPass host, Continuation then) override {
    runner_.attempt(call_.cudafe(host.lean->text), [this, host, then](const ActionResult& front) {
      if (!front.succeeded()) {
        then(front);
        return;
      }
      runner_.graph().after(host.device_done,
                            [this, host, then, front] { host_back_end(host, front, then); });
    });
  }

  // g++ never sees a kernel's body.
  Outline::Compiler treatment_in(const Blob& object) const override {
    return {.leaves_lambdas_idle = !object.read().contains(lambda_call_mark)};
  }

  std::optional<std::string> disagreement(const Blob& object) const override {
    if (module_ids_.size() > 1) {
      return "its passes name the module differently";
    }
    if (object.read().contains(missing_kernel_mark)) {
      return "its host code launches a kernel that the device pass lacks";
    }
    return std::nullopt;
  }

 private:
  void host_back_end(const HostPass& host, const ActionResult& front, const Continuation& then) {
    const FileSet made = files_under(front.outputs, "/tmp");
    module_ids_ = {made.at(NvccSteps::module_id).digest()};
    for (const DeviceCode& pass : *host.passes) {
      module_ids_.insert(pass.files.at(NvccSteps::module_id).digest());
    }
    const auto prepare = [source = made.at(steps_.host_source)] {
      // The marks must reach the object.
      return Blob(replace_all(with_lambda_calls_marked(prepared_host_source(source.read())),
                              missing_kernel_mark,
                              R"(.ascii \")" + std::string(missing_kernel_mark) + R"(\")"));
    };
    runner_.graph().compute(
        prepare, [this, host, then, printed = front.printed](const Blob& source) {
          Strings argv = steps_.host_compile;
          value_of(argv, "-o") = in_tmp(host_object);
          const FileSet files{{steps_.host_source, source},
                              {steps_.stub, host.passes->back().files.at(NvccSteps::device_stub)},
                              {steps_.fatbin_source, Blob(call_.empty_fatbin_source())}};
          runner_.attempt(call_.project_step("host", argv, files, {host_object}),
                          [then, printed](ActionResult result) {
                            result.printed.insert(0, printed);
                            then(result);
                          });
        });
  }

  StepRunner& runner_;
  NvccCall call_;
  const NvccSteps& steps_;
  FileSet images_;
  std::set<Digest> module_ids_;
};

}  // namespace

std::unique_ptr<DevSteps> nvcc_dev_steps(StepRunner& runner) {
  return std::make_unique<NvccDevSteps>(runner);
}

}  // namespace kbuild
