// libFuzzer's entry. KBUILD_FUZZ_TARGET chooses the parsers; see ci/fuzz.
#include <cstdlib>

#include "audit/capture_lint.hpp"
#include "backend/backend.hpp"
#include "backend/cuda/images.hpp"
#include "backend/cuda/nvcc_output.hpp"
#include "backend/cuda/nvcc_steps.hpp"
#include "backend/rocm/hip_steps.hpp"
#include "backend/rocm/images.hpp"
#include "compile/command_plan.hpp"
#include "compile/history.hpp"
#include "compile/speedups.hpp"
#include "lean/lasting_state.hpp"
#include "lean/symbol_order.hpp"
#include "spec/settings.hpp"
#include "spec/upgrade.hpp"
#include "store/record.hpp"
#include "store/remote_record.hpp"
#include "support/include_graph.hpp"
#include "support/process.hpp"
#include "toolchain/package.hpp"
#include "tree/provenance.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

// An Error is a parser's way to refuse. Anything else that it throws is a finding.
void may_refuse(const std::function<void()>& parse) {
  try {
    parse();
  } catch (const Error& error) {
    static_cast<void>(describe(error));
  }
}

void require(bool invariant) {
  if (!invariant) {
    std::abort();
  }
}

void architectures(const std::string& text) {
  may_refuse([&] {
    for (const GpuArch& arch : normalized(parse_arch_list(text))) {
      require(GpuArch::parse(arch.text()) == arch);
      require(GpuArch::parse(arch.target()) == arch.with_ptx(false));
    }
  });
}

void variant_names(const std::string& text) {
  const Strings names = split(text + "\n", "\n", Empty::keep);
  static_cast<void>(VariantName::parse(names[0]));
  static_cast<void>(hides(names[0], names[1]));
  static_cast<void>(glob_matches(names[0], names[1]));
}

// What stands in for depfiles: the tools' command lines, and the scanners of sources.
void compiler_text(const std::string& text) {
  for (const auto read : {+[](StepList list) { read_nvcc_steps(std::move(list)); },
                          +[](StepList list) { read_hip_steps(std::move(list)); }}) {
    may_refuse([&] { read(StepList(split(text, "\n"))); });
  }
  require(preamble_length(text) <= text.size());
  static_cast<void>(IncludeScan(text));
  static_cast<void>(lint_capture(text));
  static_cast<void>(prepared_host_source(text));
  may_refuse([&] {
    const std::string from_torch = "# 1 \"/opt/kbuild/torch/a.h\"\n" + text;
    const LeanText lean(from_torch);
    require(std::ranges::count(lean.text, '\n') == std::ranges::count(from_torch, '\n'));
    static_cast<void>(lasting_directive(Preprocessed(text)));
    require_settled_order(symbols_in_ptx(text), lean);
  });
}

void fat_binaries(const std::string& bytes) {
  for (const auto read : {read_cuda_images, read_hip_images}) {
    may_refuse([&] {
      for (const DeviceImage& image : read(bytes)) {
        const ElfFile code{Blob(image.code())};
        (read == read_cuda_images ? read_cuda_kernels : read_hip_kernels)(code);
      }
    });
  }
}

void stored_records(const std::string& bytes) {
  may_refuse([&] {
    const RemoteResult result = decode_action_result(bytes);
    require(decode_action_result(encode_action_result(result)) == result);
  });
  may_refuse([&] {
    const Lock lock = parse_lock({.path = "kbuild.lock", .text = bytes});
    require(parse_lock({.path = "kbuild.lock", .text = format_lock(lock)}) == lock);
  });
  static_cast<void>(read_provenance({{std::string(provenance_file), Blob(bytes)}}));
  static const TempDir folder(fs::temp_directory_path(), "kbuild-fuzz-");
  for (const std::string& header :
       {std::string(), "kbuild-record 1 " + Digest::of(bytes).hex() + "\n"}) {
    write_file(folder.path() / "record", header + bytes);
    static_cast<void>(CompileHistory::load(folder.path() / "record"));
  }
}

void specs(const std::string& text) {
  for (const auto parse : {parse_toml, parse_yaml}) {
    may_refuse([&] {
      const Node document = parse({.path = "spec", .text = text});
      may_refuse([&] { read_settings(document); });
      read_spec(document);
      upgrade_spec(document, parse == parse_yaml);
    });
  }
}

void fuzz(const std::string& input) {
  static const auto target =
      std::map<std::string, void (*)(const std::string&)>{
          {"architectures", architectures},   {"variant-names", variant_names},
          {"compiler-text", compiler_text},   {"fat-binaries", fat_binaries},
          {"stored-records", stored_records}, {"specs", specs}}
          .at(current_environment().at("KBUILD_FUZZ_TARGET"));
  target(input);
}

}  // namespace
}  // namespace kbuild

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  kbuild::fuzz({data, size});
  return 0;
}
