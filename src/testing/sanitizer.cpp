#include "testing/sanitizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "toolchain/toolchain.hpp"

namespace kbuild {
namespace {

constexpr const char* address_runtime = "libasan.so.8";
constexpr const char* undefined_runtime = "libubsan.so.1";
constexpr const char* nvidia_program = "compute-sanitizer/compute-sanitizer";
// Below these come only Torch's dispatcher and Python.
constexpr std::uint64_t frames_shown = 8;

fs::path folder_for(const Layer& layer) { return fs::path("sanitizers") / layer.name; }

// The next build into the output folder removes the copy there.
fs::path find_sanitizer(Store& store, const SanitizedRun& run) {
  const LayerPtr layer = sanitizer_for(run.variant);
  if (fs::path copy = run.out / folder_for(*layer); fs::is_directory(copy)) {
    return copy;
  }
  if (store.use_layer(layer->digest)) {
    store.check_layer(layer->digest);
    return store.layer_root(layer->digest);
  }
  throw Error(fmt::format("{} is missing", (run.out / folder_for(*layer)).string()),
              {.hint = "`kbuild build --sanitize` writes it; copy it along with the variant"});
}

void surround(Environment& environment, const std::string& name, const std::string& before,
              const std::string& after = "") {
  Strings parts{before, variable(environment, name).value_or(""), after};
  std::erase(parts, "");
  environment[name] = join(parts, ":");
}

void preload_runtimes(Command& command, const fs::path& sanitizer, const fs::path& logs) {
  // LD_PRELOAD is split at spaces and ':', which the output folder's path may hold.
  fs::create_directory_symlink(sanitizer / "lib", logs / "lib");
  Environment& environment = command.environment;
  surround(environment, "LD_LIBRARY_PATH", logs / "lib");
  surround(environment, "LD_PRELOAD", join({address_runtime, undefined_runtime}, ":"));
  // In files, since pytest captures stderr, and loses it when ASan ends the process.
  const std::string to_file = fmt::format("log_path=\"{}/report\"", logs.string());
  // Python and Torch leak, and are not instrumented. No other handler may take a crash from ASan.
  surround(environment, "ASAN_OPTIONS",
           "detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0:"
           "detect_container_overflow=0:allocator_may_return_null=1:protect_shadow_gap=0:"
           "handle_segv=2:handle_sigbus=2:handle_sigfpe=2:print_legend=0",
           to_file);
  // The summary is all that reaches the file from a process that a test starts.
  surround(environment, "UBSAN_OPTIONS", "print_stacktrace=1:print_summary=1:report_error_type=1",
           to_file);
  environment["KBUILD_SANITIZER_LOGS"] = logs;
}

void wrap_for_cuda(Command& command, const fs::path& sanitizer, const fs::path& logs,
                   const std::string& tool) {
  // Torch would carve its tensors out of large blocks, in which no overrun shows.
  command.environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1";
  Strings argv{sanitizer / nvidia_program,
               "--tool",
               tool,
               "--target-processes",
               "all",
               "--log-file",
               replace_all((logs / "report").string(), "%", "%%"),
               "--show-backtrace",
               "device",
               "--print-limit",
               "5"};
  if (tool == "memcheck") {
    // Torch and its libraries probe with calls that fail. Without padding, an overrun of a tensor
    // can land in its neighbour.
    append(argv, {"--report-api-errors", "no", "--padding", "4096"});
  }
  command.argv.insert(command.argv.begin(), argv.begin(), argv.end());
}

std::string read_reports(const fs::path& logs) {
  Strings lines;
  // UBSan's file goes first, since what it found may have caused what ASan found.
  for (const std::string& name : list_files(logs) | std::views::reverse) {
    if (name.starts_with("report")) {
      append(lines, split(read_file(logs / name), "\n"));
    }
  }
  std::erase_if(lines, [](const std::string& line) {
    const auto frame = match(line, " +#([0-9]+) 0x.*");
    return (frame && parse_unsigned(frame->front()) >= frames_shown) ||
           match(line, "Shadow bytes around.*|(  |=>)0x[0-9a-f]+:.*");
  });
  return replace_all(join(lines, "\n"), "/project/src/", "");
}

// compute-sanitizer ends with a count. Without one, it has not checked the whole run.
bool is_clean(const std::string& report, Backend backend) {
  if (backend == Backend::cuda) {
    return report.contains(" SUMMARY: 0 ") && !report.contains("= Error: ");
  }
  return std::ranges::none_of(Strings{"ERROR: ", "SUMMARY: ", "runtime error: ", "CHECK failed"},
                              [&](const std::string& sign) { return report.contains(sign); });
}

// " at FILE:LINE" for the first place in the project. compute-sanitizer leaves out the folder.
std::string first_place(const std::string& report, const Project& project) {
  for (const std::string& word : split(report, " \n")) {
    const auto parts = match(word, "([^:]+):([0-9]+)(:[0-9]*)*");
    if (!parts) {
      continue;
    }
    const fs::path file = fs::path(parts->front()).lexically_normal();
    Strings paths = keys_of(project.sources);
    std::erase_if(paths,
                  [&](const fs::path& path) { return path != file && path.filename() != file; });
    if (!paths.empty()) {
      return fmt::format(" at {}:{}", paths.size() == 1 ? paths.front() : file.string(),
                         parts->at(1));
    }
  }
  return {};
}

}  // namespace

LayerPtr sanitizer_for(const Variant& variant) {
  // It runs outside the sandbox, so it comes from the catalog's pins and never from a project's.
  LayerResolver catalog;
  if (variant.backend == Backend::cpu) {
    return catalog.resolve("libsanitizer-14");
  }
  if (variant.backend == Backend::cuda) {
    const bool is_cuda_12 = variant.target.compute.version.major() == 12;
    return catalog.resolve(is_cuda_12 ? "compute-sanitizer-12.9" : "compute-sanitizer-13.4");
  }
  throw UsageError(
      fmt::format("--sanitize is for CUDA and the CPU, and kbuild has no sanitizer for {}",
                  variant.name),
      {.hint = "choose other variants with --backend cpu,cuda"});
}

FileSet sanitizer_files(const Store& store, const Variant& variant) {
  const LayerPtr layer = sanitizer_for(variant);
  store.check_layer(layer->digest);
  const fs::path root = store.layer_root(layer->digest);
  const Strings runtimes{fmt::format("lib/{}", address_runtime),
                         fmt::format("lib/{}", undefined_runtime)};
  FileSet files;
  for (const std::string& path : variant.backend == Backend::cpu ? runtimes : list_files(root)) {
    // A copy of the file itself would be read-only.
    files.emplace(folder_for(*layer) / path,
                  Blob(read_file(root / path)).as_executable(is_executable(root / path)));
  }
  return files;
}

int run_sanitized(const Host& host, Command command, const SanitizedRun& run) {
  const fs::path sanitizer = find_sanitizer(host.store, run);
  const TempDir logs = host.store.scratch();
  const bool is_cuda = run.variant.backend == Backend::cuda;
  const std::string tool = run.tool.empty() ? "memcheck" : run.tool;
  if (is_cuda) {
    wrap_for_cuda(command, sanitizer, logs.path(), tool);
  } else {
    preload_runtimes(command, sanitizer, logs.path());
  }
  const int status = run_process(command, host.stop).status;
  const std::string name = is_cuda ? "compute-sanitizer's " + tool : "ASan and UBSan";
  const std::string report = read_reports(logs.path());
  if (is_clean(report, run.variant.backend)) {
    host.reporter.notice(name + " found nothing");
    return status;
  }
  if (is_cuda && !match(report, ".*SUMMARY: [1-9].*")) {
    throw Error(name + " could not check the run", {.detail = report});
  }
  const fs::path test_file = logs.path() / "test";
  const std::string test = fs::exists(test_file) ? read_file(test_file) : "";
  throw Error(fmt::format("{} found an error{}{}", name, first_place(report, run.project),
                          test.empty() ? "" : ", in " + test),
              {.detail = report});
}

}  // namespace kbuild
