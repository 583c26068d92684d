#include "session/build.hpp"

#include <fmt/format.h>

#include "build_arguments.hpp"
#include "commands.hpp"
#include "session/python_import.hpp"

namespace kbuild {
namespace {

using Status = VariantOutcome::Status;
constexpr EnumNames<Status, 3> status_name{{"built", "failed", "skipped"}};

Json to_json(const VariantOutcome& variant) {
  Json json{{"name", variant.name},
            {"backend", backend_name(variant.backend)},
            {"status", status_name(variant.status)},
            {"path", nullptr}};
  json.update(variant.status == Status::built
                  ? Json{{"path", fs::absolute(variant.path).lexically_normal()},
                         {"id", variant.ops_id},
                         {"archs", variant.archs}}
                  : Json{{"reason", variant.reason}});
  return json;
}

struct Arguments : BuildArguments {
  bool torch_arch_list = false;
};

int build(const Context& context, const Arguments& arguments) {
  const Host& host = context.host;
  BuildRequest request = arguments.request(context);
  const auto open = [&] {
    return arguments.torch_arch_list ? open_for_listed_gpus(host, request)
                                     : open_project(host, request.project);
  };
  if (request.shard && arguments.torch_arch_list) {
    throw UsageError("--torch-arch-list cannot go with --shard", {.hint = "use --gpu-arch"});
  }
  const BuildOutcome outcome =
      request.shard ? build_shard(host, request) : build_variants(host, open(), request);
  Json json{{"variants", Json::array()}};
  std::vector<Strings> rows;
  for (const VariantOutcome& variant : outcome.variants) {
    json["variants"].push_back(to_json(variant));
    if (variant.status == Status::built) {
      rows.push_back({variant.path, join(variant.archs, " ")});
    }
  }
  if (const auto& shard = request.shard) {
    json["shard"] = {
        {"index", shard->index}, {"count", shard->count}, {"assigned", outcome.assigned}};
    rows.push_back({fmt::format("shard {}/{}: {} run, {} cached", shard->index, shard->count,
                                count_of(outcome.compiled.compiles_run, "compile"),
                                outcome.compiled.compiles_cached)});
  } else {
    json["findings"] = to_json(outcome.findings);
  }
  json.update(outcome.compiled.counts());
  context.print(json, format_table(rows));
  return outcome.succeeded ? 0 : 1;
}

struct TaskArguments {
  std::string request_file;
  std::size_t index = 1;
};

int slurm_task(const Context& context, const TaskArguments& arguments) {
  BuildRequest request = deserialize_request(read_file(arguments.request_file));
  if (!request.shard || arguments.index == 0 || arguments.index > request.shard->count) {
    throw UsageError(fmt::format("that request has no shard {}", arguments.index));
  }
  request.shard->index = arguments.index;
  const BuildOutcome outcome = build_shard(context.host, request);
  const Json report = outcome.shard_report;
  context.print(report, to_text(report));
  return outcome.succeeded ? 0 : 1;
}

}  // namespace

void add_build(CommandLine& root) {
  for (const auto& [name, summary] :
       {std::pair("build", "Build a kernel's variants into DIR/build"),
        std::pair("build-and-copy", "kernel-builder's name for build")}) {
    const auto arguments = std::make_shared<Arguments>();
    CommandLine command = root.subcommand(name, summary);
    arguments->add_to(command);
    arguments->add_dev_flag(command);
    command.flag("--sanitize", arguments->project.sanitize,
                 "For `test --current-env --sanitize` on another machine; not for release");
    command.option("--shard", "I/N", arguments->shard,
                   "Only run share I of N of the compiles, into the remote cache");
    command.flag("--torch-arch-list", arguments->torch_arch_list,
                 "With --for-python: the GPUs in TORCH_CUDA_ARCH_LIST or PYTORCH_ROCM_ARCH");
    command.json_flag();
    command.on_run([arguments](Context& context) { return build(context, *arguments); });
  }

  const auto task = std::make_shared<TaskArguments>();
  CommandLine command = root.subcommand("slurm-task", "What --executor slurm runs on a node");
  command.required("REQUEST", "", task->request_file, "The file that the submitting kbuild wrote");
  command.count("--index", task->index, "Which of its shards to run");
  command.runner_option();
  command.on_run([task](Context& context) { return slurm_task(context, *task); });
}

}  // namespace kbuild
