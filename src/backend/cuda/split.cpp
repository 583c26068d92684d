#include "backend/cuda/split.hpp"

#include <algorithm>

#include "backend/cuda/device_units.hpp"
#include "backend/cuda/nvcc_call.hpp"
#include "backend/cuda/nvcc_output.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

// The host's steps are the longest chain. It needs the stub of the last device pass.
constexpr int host_rank = 3;
constexpr int stub_rank = 2;
constexpr int device_rank = 1;

constexpr const char* host_assembly = "host.s";

FileSet require_real_output(const FileSet& outputs, const LeanText& lean) {
  require_settled_order(symbols_in_ptx(outputs.at(NvccSteps::device_ptx).read()), lean);
  return outputs;
}

// Two of the steps depart from nvcc's. g++ stops at assembly, which `as` then reads as it would
// from g++, with the fat binary as a file in place of the same bytes as numbers. And each pass
// works out the module's name for itself, so disagreement() compares them.
//
//   preprocess -> cudafe++ ------------> g++ -S ------> as
//   preprocess -> cicc (last pass) --/               /
//   preprocess -> cicc -> ptxas (each pass) -> fatbinary
class SplitNvcc final : public CompileMethod {
 public:
  explicit SplitNvcc(SplitCompile& compile)
      : compile_(compile),
        runner_(compile.runner()),
        call_(runner_),
        steps_(call_.steps()),
        units_(compile, call_) {}

  void add_nodes() override {
    call_.list([this] {
      host_files_.emplace(steps_.fatbin_source, deferred_fatbin_source(call_.empty_fatbin_source(),
                                                                       in_tmp(steps_.fatbin)));
      add_passes();
    });
  }

 private:
  void add_passes() {
    compile_.choose_headers(steps_.passes.back().cicc);
    Nodes host_needs{runner_.ranked(host_rank, {}, [this] { host_front_end(); })};
    // After an edit, an error shows soonest in a device pass.
    const int first_rank = runner_.graph().priority().is_for_edit() ? host_rank + 1 : stub_rank;
    const NodeId tried = runner_.ranked(first_rank, {}, [this] { units_.try_out(); });
    Nodes ends;
    for (const NvccSteps::DevicePass& pass : steps_.passes) {
      const bool is_last = &pass == &steps_.passes.back();
      const NodeId ptx = runner_.ranked(is_last ? first_rank : device_rank, {tried},
                                        [this, &pass] { device_front_end(pass); });
      ends.push_back(runner_.deferred({ptx}, [this, &pass] { assemble_ptx(pass); }));
      if (is_last) {
        host_needs.push_back(ptx);
      }
    }
    ends.push_back(runner_.ranked(host_rank, host_needs, [this] { host_back_end(); }));
    runner_.ranked(host_rank, ends, [this] { join_passes(); });
  }

  void host_front_end() {
    runner_.run(call_.preprocess(steps_.preprocess, steps_.preprocessed),
                [this](const FileSet& files) {
                  runner_.run(call_.cudafe(files.begin()->second),
                              [this](const FileSet& outputs) { keep_host_source(outputs); });
                });
  }

  void keep_host_source(const FileSet& outputs) {
    module_ids_.insert(outputs.at(NvccSteps::module_id).digest());
    runner_.graph().compute(
        [source = outputs.at(steps_.host_source)] {
          return Blob(prepared_host_source(source.read()));
        },
        [this](const Blob& source) { host_files_.emplace(steps_.host_source, source); });
  }

  void assemble_ptx(const NvccSteps::DevicePass& pass) {
    runner_.doubt_if(
        compile_.any_pass_was_lean(), [this, &pass] { call_.assemble_ptx(pass, images_); },
        [this] { ptxas_failed_ = true; });
  }

  void keep_ptx(const NvccSteps::DevicePass& pass, const FileSet& outputs) {
    module_ids_.insert(outputs.at(NvccSteps::module_id).digest());
    images_.emplace(pass.ptx, outputs.at(NvccSteps::device_ptx));
    if (&pass == &steps_.passes.back()) {
      host_files_.emplace(steps_.stub, outputs.at(NvccSteps::device_stub));
    }
  }

  void lean_cicc(const NvccSteps::DevicePass& pass, const LeanSourcePtr& lean) {
    compile_.attempt_lean(
        call_.cicc(pass, lean->text), [this, &pass, lean](const ActionResult& result) {
          runner_.graph().compute(
              [result, lean] {
                return require_real_output(files_under(result.outputs, "/tmp"), lean->facts);
              },
              [this, &pass, result](const FileSet& outputs) {
                runner_.accept(result);
                keep_ptx(pass, outputs);
              });
        });
  }

  void device_front_end(const NvccSteps::DevicePass& pass) {
    units_.preprocess(pass, [this, &pass](const Blob& real) {
      const auto keep = [this, &pass](const FileSet& outputs) { keep_ptx(pass, outputs); };
      units_.compile(pass, real, keep, [this, &pass, real, keep] {
        compile_.try_lean(
            real, [this, &pass](const LeanSourcePtr& lean) { lean_cicc(pass, lean); },
            [this, &pass, real, keep] { runner_.run(call_.cicc(pass, real), keep); });
      });
    });
  }

  // Stops at assembly, which names the fat binary but does not hold it yet.
  void host_back_end() {
    Strings argv = steps_.host_compile;
    std::ranges::replace(argv, "-c", "-S");
    value_of(argv, "-o") = in_tmp(host_assembly);
    runner_.attempt(
        call_.project_step("host", argv, std::exchange(host_files_, {}), {host_assembly}),
        [this](const ActionResult& result) { host_result_ = result; });
  }

  std::optional<std::string> disagreement() const {
    if (ptxas_failed_) {
      return "ptxas refuses the code that they give";
    }
    if (module_ids_.size() > 1) {
      return "its passes name the module differently";
    }
    if (!host_result_.succeeded()) {
      return "its host code does not compile with the device pass's stub";
    }
    if (host_result_.outputs.at(in_tmp(host_assembly)).read().contains(missing_kernel_mark)) {
      return "its host code launches a kernel that the device pass lacks";
    }
    return std::nullopt;
  }

  void join_passes() {
    runner_.graph().compute([this] { return disagreement(); },
                            [this](const std::optional<std::string>& reason) {
                              if (reason) {
                                compile_.start_again(*reason);
                                return;
                              }
                              runner_.run(call_.fatbinary(images_),
                                          [this](const FileSet& fatbin) { assemble(fatbin); });
                            });
  }

  void assemble(FileSet parts) {
    runner_.accept(host_result_);
    parts.merge(files_under(host_result_.outputs, "/tmp"));
    Strings argv = steps_.host_compile;
    value_of(argv, "-x") = "assembler";
    std::ranges::replace(argv, in_tmp(steps_.host_source), in_tmp(host_assembly));
    Action action = call_.project_step("assemble", argv, parts, {});
    action.outputs = runner_.whole_call().outputs;
    runner_.attempt(action, [this](const ActionResult& result) {
      runner_.accept(result);
      compile_.finish(result.outputs);
    });
  }

  SplitCompile& compile_;
  StepRunner& runner_;
  NvccCall call_;
  const NvccSteps& steps_;
  DeviceUnits units_;
  FileSet host_files_;
  FileSet images_;
  std::set<Digest> module_ids_;
  ActionResult host_result_;
  bool ptxas_failed_ = false;
};

}  // namespace

std::unique_ptr<CompileMethod> split_nvcc_call(SplitCompile& compile) {
  return std::make_unique<SplitNvcc>(compile);
}

}  // namespace kbuild
