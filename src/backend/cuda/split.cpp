#include "backend/cuda/split.hpp"

#include <algorithm>

#include "backend/cuda/nvcc_output.hpp"
#include "backend/cuda/nvcc_steps.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

// The host's steps are the longest chain. It needs the stub of the last device pass.
constexpr int host_rank = 3;
constexpr int stub_rank = 2;
constexpr int device_rank = 1;

constexpr const char* host_assembly = "host.s";

FileSet require_real_output(const FileSet& outputs, const LeanText& lean) {
  // nvcc numbers such lambdas through the whole file, dropped code included.
  const std::string stub = outputs.at(NvccSteps::device_stub).read();
  if (stub.contains("__nv_dl_tag") || stub.contains("__nv_hdl_wrapper")) {
    throw Unprovable("a kernel takes an extended lambda");
  }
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
      : compile_(compile), toolkit_(*compile.whole_call().toolchain) {
    // Torch and the header libraries have no part in most steps, so releases share their results.
    std::erase_if(toolkit_.layers, [](const LayerPtr& layer) {
      return layer->recipe.mount != "base" && layer->recipe.mount != "cuda";
    });
  }

  void add_nodes() override {
    compile_.list_steps("--dryrun", "--options-file=", [this](const Strings& lines) {
      read_steps(lines);
      const std::string empty = "empty.fatbin.c";
      compile_.attempt(
          toolkit_step("fatbinary", {"fatbinary", "-64", "--embedded-fatbin=" + in_tmp(empty)}, {},
                       {empty}),
          [this, empty](const ActionResult& result) {
            if (!result.succeeded()) {
              throw NotUnderstood("fatbinary cannot write an empty file");
            }
            host_files_.emplace(steps_.fatbin_source,
                                deferred_fatbin_source(result.outputs.at(in_tmp(empty)).read(),
                                                       in_tmp(steps_.fatbin)));
            add_passes();
          });
    });
  }

 private:
  void add_passes() {
    compile_.choose_headers(steps_.passes.back().cicc);
    Nodes host_needs{compile_.ranked(host_rank, {}, [this] { host_front_end(); })};
    Nodes ends;
    for (const NvccSteps::DevicePass& pass : steps_.passes) {
      const bool is_last = &pass == &steps_.passes.back();
      const NodeId ptx = compile_.ranked(is_last ? stub_rank : device_rank, {},
                                         [this, &pass] { device_front_end(pass); });
      ends.push_back(compile_.deferred({ptx}, [this, &pass] { device_back_end(pass); }));
      if (is_last) {
        host_needs.push_back(ptx);
      }
    }
    ends.push_back(compile_.ranked(host_rank, host_needs, [this] { host_back_end(); }));
    compile_.ranked(host_rank, ends, [this] { join_passes(); });
  }

  void read_steps(const Strings& listing) {
    Strings lines;
    for (const std::string& line : listing) {
      if (!line.starts_with("#$ ")) {
        compile_.print(line + '\n');
      } else if (const auto setting = match(line, R"(#\$ ([A-Z_a-z0-9]+)=(.*))")) {
        variables_[setting->front()] = setting->back();
      } else {
        lines.push_back(replace_all(line.substr(3), "$CICC_PATH", variables_["CICC_PATH"]));
      }
    }
    steps_ = read_nvcc_steps(StepList(lines));
  }

  Action project_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                      const Strings& outputs) const {
    Action action = compile_.step(name, argv, {});
    action.variables = variables_;
    action.tmp_files = std::move(tmp_files);
    std::ranges::transform(outputs, std::back_inserter(action.outputs), in_tmp);
    return action;
  }

  Action toolkit_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                      const Strings& outputs) const {
    Action action = project_step(name, argv, std::move(tmp_files), outputs);
    action.toolchain = &toolkit_;
    action.inputs.clear();
    return action;
  }

  Action preprocess(const Strings& argv, const std::string& output) const {
    Action action = project_step("preprocess", argv, {}, {output});
    action.caching = Caching::never;
    return action;
  }

  void host_front_end() {
    const auto keep = [this](const FileSet& outputs) {
      module_ids_.insert(outputs.at(NvccSteps::module_id).digest());
      compile_.graph().compute(
          [source = outputs.at(steps_.host_source)] {
            return Blob(prepared_host_source(source.read()));
          },
          [this](const Blob& source) { host_files_.emplace(steps_.host_source, source); });
    };
    compile_.run(preprocess(steps_.preprocess, steps_.preprocessed),
                 [this, keep](const FileSet& source) {
                   compile_.run(toolkit_step("cudafe++", steps_.cudafe, source,
                                             {steps_.host_source, NvccSteps::module_id}),
                                keep);
                 });
  }

  Action cicc(const NvccSteps::DevicePass& pass, const Blob& text) const {
    return toolkit_step("cicc", pass.cicc, {{NvccSteps::device_source, text}},
                        {NvccSteps::device_ptx, NvccSteps::device_stub, NvccSteps::module_id});
  }

  void keep_ptx(const NvccSteps::DevicePass& pass, const FileSet& outputs) {
    module_ids_.insert(outputs.at(NvccSteps::module_id).digest());
    images_.emplace(pass.ptx, outputs.at(NvccSteps::device_ptx));
    if (&pass == &steps_.passes.back()) {
      host_files_.emplace(steps_.stub, outputs.at(NvccSteps::device_stub));
    }
  }

  void lean_cicc(const NvccSteps::DevicePass& pass, const LeanSourcePtr& lean) {
    compile_.attempt_lean(cicc(pass, lean->text), [this, &pass, lean](const ActionResult& result) {
      compile_.graph().compute(
          [result, lean] {
            return require_real_output(files_under(result.outputs, "/tmp"), lean->facts);
          },
          [this, &pass, result](const FileSet& outputs) {
            compile_.accept(result);
            keep_ptx(pass, outputs);
          });
    });
  }

  void device_front_end(const NvccSteps::DevicePass& pass) {
    compile_.run(
        preprocess(pass.preprocess, NvccSteps::device_source), [this, &pass](const FileSet& files) {
          const Blob real = files.at(NvccSteps::device_source);
          compile_.try_lean(
              real, [this, &pass](const LeanSourcePtr& lean) { lean_cicc(pass, lean); },
              [this, &pass, real] {
                compile_.run(cicc(pass, real),
                             [this, &pass](const FileSet& outputs) { keep_ptx(pass, outputs); });
              });
        });
  }

  void device_back_end(const NvccSteps::DevicePass& pass) {
    for (const NvccSteps::Assembly& assembly : pass.assemblies) {
      compile_.run(
          toolkit_step("ptxas", assembly.ptxas, {{NvccSteps::device_ptx, images_.at(pass.ptx)}},
                       assembly.cubin.empty() ? Strings{} : Strings{NvccSteps::device_cubin}),
          [this, &assembly](const FileSet& outputs) {
            if (!assembly.cubin.empty()) {
              images_.emplace(assembly.cubin, outputs.at(NvccSteps::device_cubin));
            }
          });
    }
  }

  // Stops at assembly, which names the fat binary but does not hold it yet.
  void host_back_end() {
    Strings argv = steps_.host_compile;
    std::ranges::replace(argv, "-c", "-S");
    value_of(argv, "-o") = in_tmp(host_assembly);
    compile_.attempt(project_step("host", argv, std::exchange(host_files_, {}), {host_assembly}),
                     [this](const ActionResult& result) { host_result_ = result; });
  }

  std::optional<std::string> disagreement() const {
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
    compile_.graph().compute(
        [this] { return disagreement(); },
        [this](const std::optional<std::string>& reason) {
          if (reason) {
            compile_.start_again(*reason);
            return;
          }
          Action fatbinary = toolkit_step("fatbinary", steps_.fatbinary, images_, {steps_.fatbin});
          fatbinary.caching = Caching::never;
          compile_.run(fatbinary, [this](const FileSet& fatbin) { assemble(fatbin); });
        });
  }

  void assemble(FileSet parts) {
    compile_.accept(host_result_);
    parts.merge(files_under(host_result_.outputs, "/tmp"));
    Strings argv = steps_.host_compile;
    value_of(argv, "-x") = "assembler";
    std::ranges::replace(argv, in_tmp(steps_.host_source), in_tmp(host_assembly));
    Action action = project_step("assemble", argv, parts, {});
    action.outputs = compile_.whole_call().outputs;
    compile_.attempt(action, [this](const ActionResult& result) {
      compile_.accept(result);
      compile_.finish(result.outputs);
    });
  }

  SplitCompile& compile_;
  Toolchain toolkit_;
  NvccSteps steps_;
  Environment variables_;
  FileSet host_files_;
  FileSet images_;
  std::set<Digest> module_ids_;
  ActionResult host_result_;
};

}  // namespace

std::unique_ptr<CompileMethod> split_nvcc_call(SplitCompile& compile) {
  return std::make_unique<SplitNvcc>(compile);
}

}  // namespace kbuild
