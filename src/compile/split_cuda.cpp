#include <algorithm>

#include "backend/cuda/nvcc_output.hpp"
#include "backend/cuda/nvcc_steps.hpp"
#include "compile/speedups.hpp"
#include "compile/split_compile.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

// The host's steps are the longest chain. It needs the stub of the last device pass.
constexpr std::int64_t host_rank = 3;
constexpr std::int64_t stub_rank = 2;
constexpr std::int64_t device_rank = 1;
// Nothing long follows ptxas, so it can fill the cores that the last passes leave idle.
constexpr std::int64_t ptxas_rank = 0;

constexpr const char* host_assembly = "host.s";

void require_real_output(const FileSet& outputs, const LeanText& lean) {
  // nvcc numbers such lambdas through the whole file, dropped code included.
  const std::string stub = outputs.at(NvccSteps::device_stub).read();
  if (stub.contains("__nv_dl_tag") || stub.contains("__nv_hdl_wrapper")) {
    throw Unprovable("a kernel takes an extended lambda");
  }
  require_settled_order(symbols_in_ptx(outputs.at(NvccSteps::device_ptx).read()), lean);
}

// Two of the steps depart from nvcc's. g++ stops at assembly, which `as` then reads as it would
// from g++, with the fat binary as a file in place of the same bytes as numbers. And each pass
// works out the module's name for itself, so disagreement() compares them.
//
//   preprocess -> cudafe++ ------------> g++ -S ------> as
//   preprocess -> cicc (last pass) --/               /
//   preprocess -> cicc -> ptxas (each pass) -> fatbinary
class SplitCuda final : public SplitCompile {
 public:
  using SplitCompile::SplitCompile;

 private:
  void plan() override {
    read_steps();
    // Torch and the header libraries have no part in these steps, so releases share their results.
    toolkit_ = compile_.setting().job.toolchain;
    std::erase_if(toolkit_.layers, [](const LayerPtr& layer) {
      return layer->recipe.mount != "base" && layer->recipe.mount != "cuda";
    });
    const std::string empty = "empty.fatbin.c";
    const ActionResult result = compile_.attempt(toolkit_step(
        "fatbinary", {"fatbinary", "-64", "--embedded-fatbin=" + in_tmp(empty)}, {}, {empty}));
    if (!result.process.succeeded()) {
      throw NotUnderstood("fatbinary cannot write an empty file");
    }
    host_files_.emplace(
        steps_.fatbin_source,
        deferred_fatbin_source(result.outputs.at(in_tmp(empty)).read(), in_tmp(steps_.fatbin)));

    unfinished_ = steps_.passes.size() + 1;
    schedule(host_rank, [this] { host_front_end(); });
    choose_headers(steps_.passes.back().cicc);
    for (const NvccSteps::DevicePass& pass : steps_.passes) {
      schedule(&pass == &steps_.passes.back() ? stub_rank : device_rank,
               [this, &pass] { device_pass(pass); });
    }
  }

  void restart() override { compile_cuda_in_steps(compile_); }

  void read_steps() {
    Strings lines;
    for (const std::string& line : split(listing("--dryrun", "--options-file="), "\n")) {
      if (!line.starts_with("#$ ")) {
        compile_.accept({.process = {.output = line + '\n'}});
      } else if (const auto setting = match(line, R"(#\$ ([A-Z_a-z0-9]+)=(.*))")) {
        variables_[setting->front()] = setting->back();
      } else {
        lines.push_back(replace_all(line.substr(3), "$CICC_PATH", variables_["CICC_PATH"]));
      }
    }
    steps_ = read_nvcc_steps(StepList(commands_in(lines)));
  }

  Action project_step(const std::string& name, const Strings& argv, FileSet given,
                      const Strings& outputs) const {
    Action action = compile_.step(name, argv, {});
    action.variables = variables_;
    action.given = std::move(given);
    std::ranges::transform(outputs, std::back_inserter(action.outputs), in_tmp);
    return action;
  }

  Action toolkit_step(const std::string& name, const Strings& argv, FileSet given,
                      const Strings& outputs) const {
    Action action = project_step(name, argv, std::move(given), outputs);
    action.toolchain = &toolkit_;
    action.inputs.clear();
    return action;
  }

  Action preprocess(const Strings& argv, const std::string& output) const {
    Action action = project_step("preprocess", argv, {}, {output});
    action.transient = true;
    return action;
  }

  void host_front_end() {
    const FileSet source = files_under(
        compile_.run(preprocess(steps_.preprocess, steps_.preprocessed)).outputs, "/tmp");
    const FileSet outputs =
        files_under(compile_
                        .run(toolkit_step("cudafe++", steps_.cudafe, source,
                                          {steps_.host_source, NvccSteps::module_id}))
                        .outputs,
                    "/tmp");
    note_module(outputs);
    add_host_file(steps_.host_source,
                  Blob(prepared_host_source(outputs.at(steps_.host_source).read())));
  }

  FileSet device_front_end(const NvccSteps::DevicePass& pass) {
    const Blob real = compile_.run(preprocess(pass.preprocess, NvccSteps::device_source))
                          .outputs.at(in_tmp(NvccSteps::device_source));
    const auto cicc = [&](const Blob& text) {
      return toolkit_step("cicc", pass.cicc, {{NvccSteps::device_source, text}},
                          {NvccSteps::device_ptx, NvccSteps::device_stub, NvccSteps::module_id});
    };
    const auto outputs = try_lean(real, [&](const LeanText& lean) {
      const ActionResult result = run_lean(cicc(Blob(lean.text)));
      require_real_output(files_under(result.outputs, "/tmp"), lean);
      return compile_.accept(result).outputs;
    });
    return files_under(outputs ? *outputs : compile_.run(cicc(real)).outputs, "/tmp");
  }

  void device_pass(const NvccSteps::DevicePass& pass) {
    const FileSet outputs = device_front_end(pass);
    note_module(outputs);
    if (&pass == &steps_.passes.back()) {
      add_host_file(steps_.stub, outputs.at(NvccSteps::device_stub));
    }
    schedule(ptxas_rank, [this, &pass, ptx = outputs.at(NvccSteps::device_ptx)] {
      device_back_end(pass, ptx);
    });
  }

  void device_back_end(const NvccSteps::DevicePass& pass, const Blob& ptx) {
    FileSet images{{pass.ptx, ptx}};
    for (const auto& [ptxas, cubin] : pass.assemblies) {
      const ActionResult result =
          compile_.run(toolkit_step("ptxas", ptxas, {{NvccSteps::device_ptx, ptx}},
                                    cubin.empty() ? Strings{} : Strings{NvccSteps::device_cubin}));
      if (!cubin.empty()) {
        images.emplace(cubin, result.outputs.at(in_tmp(NvccSteps::device_cubin)));
      }
    }
    {
      const std::scoped_lock lock(mutex_);
      images_.merge(images);
    }
    count_down();
  }

  void note_module(const FileSet& outputs) {
    const std::scoped_lock lock(mutex_);
    module_ids_.insert(outputs.at(NvccSteps::module_id).digest());
  }

  void add_host_file(const std::string& name, const Blob& blob) {
    const std::scoped_lock lock(mutex_);
    host_files_.emplace(name, blob);
    if (host_files_.contains(steps_.stub) && host_files_.contains(steps_.host_source)) {
      schedule(host_rank, [this] { host_back_end(); });
    }
  }

  // Stops at assembly, which names the fat binary but does not hold it yet.
  void host_back_end() {
    Strings argv = steps_.host_compile;
    std::ranges::replace(argv, "-c", "-S");
    value_of(argv, "-o") = in_tmp(host_assembly);
    host_result_ = compile_.attempt(project_step("host", argv, host_files_, {host_assembly}));
    count_down();
  }

  std::optional<std::string> disagreement() const {
    if (module_ids_.size() > 1) {
      return "its passes name the module differently";
    }
    if (!host_result_.process.succeeded()) {
      return "its host code does not compile with the device pass's stub";
    }
    if (host_result_.outputs.at(in_tmp(host_assembly)).read().contains(missing_kernel_mark)) {
      return "its host code launches a kernel that the device pass lacks";
    }
    return std::nullopt;
  }

  void count_down() {
    if (--unfinished_ > 0) {
      return;
    }
    if (const auto reason = disagreement()) {
      start_again(*reason);
      return;
    }
    Action fatbinary = toolkit_step("fatbinary", steps_.fatbinary, images_, {steps_.fatbin});
    fatbinary.transient = true;
    FileSet parts = files_under(compile_.run(fatbinary).outputs, "/tmp");
    parts.merge(files_under(compile_.accept(host_result_).outputs, "/tmp"));
    Strings argv = steps_.host_compile;
    value_of(argv, "-x") = "assembler";
    std::ranges::replace(argv, in_tmp(steps_.host_source), in_tmp(host_assembly));
    Action assemble = project_step("assemble", argv, parts, {});
    assemble.outputs = compile_.whole().outputs;
    finish(compile_.run(assemble).outputs.at(assemble.outputs.front()));
  }

  NvccSteps steps_;
  Environment variables_;
  Toolchain toolkit_;
  std::atomic<std::size_t> unfinished_ = 0;
  std::mutex mutex_;
  FileSet host_files_;
  FileSet images_;
  std::set<Digest> module_ids_;
  ActionResult host_result_;
};

}  // namespace

void compile_cuda_in_steps(Compile& compile) { std::make_shared<SplitCuda>(compile)->start(); }

}  // namespace kbuild
