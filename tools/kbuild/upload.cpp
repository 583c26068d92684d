#include "session/upload.hpp"

#include <fmt/format.h>

#include "build_arguments.hpp"
#include "commands.hpp"
#include "release/release_order.hpp"
#include "release_arguments.hpp"
#include "session/output_file.hpp"

namespace kbuild {
namespace {

struct Arguments {
  UploadRequest upload;
  BuildArguments build;
  std::string output_json;
  bool check_access = false;
};

void print_result(const Context& context, const Arguments& arguments, const UploadOutcome& outcome,
                  const std::optional<OutputFile>& file) {
  const UploadResult& result = outcome.result;
  const std::string& branch = result.plans.front().branch.name;
  const std::string url = outcome.web_url + "/tree/" + branch;
  Json json{{"status", "no_changes"},
            {"repo_id", outcome.repo_id},
            {"branch", branch},
            {"url", nullptr},
            {"pull_requests", Json::array()},
            {"changes", Json::array()},
            {"api", result.api.to_json()}};
  bool changed = !result.plans.front().branch.exists;
  std::string planned;
  for (const BranchPlan& plan : result.plans) {
    const Changes total = plan.total();
    changed |= total.size() > 0;
    json["changes"].push_back({{"branch", plan.branch.name},
                               {"written", keys_of(total.written)},
                               {"deleted", total.deleted},
                               {"unchanged", plan.unchanged}});
    for (const auto& [verb, paths] :
         {std::pair("delete", total.deleted), std::pair("write", keys_of(total.written))}) {
      for (const std::string& path : paths) {
        planned += fmt::format("would {} {}:{}\n", verb, plan.branch.name, path);
      }
    }
  }
  std::string text;
  if (!changed) {
    text = "No changes to upload.\n";
  } else if (arguments.upload.options.dry_run) {
    json["status"] = "dry_run";
    text = planned;
  } else if (!result.pull_requests.empty()) {
    json["status"] = "pull_request_created";
    for (const auto& [target, request] : result.pull_requests) {
      const bool updated = result.updated.contains(target);
      json["pull_requests"].push_back({{"branch", target}, {"url", request}, {"updated", updated}});
      text += fmt::format("Pull request {}: {}\n", updated ? "updated" : "created", request);
    }
  } else {
    json.update({{"status", "uploaded"}, {"url", url}});
    text = fmt::format("Kernel uploaded: {}\n", url);
  }
  context.print(json, text);
  if (file) {
    file->write(to_text(json));
  }
}

int upload(const Context& context, Arguments& arguments, bool builds) {
  UploadRequest& request = arguments.upload;
  request.folder = arguments.build.project.folder;
  const auto file = json_output(context.host, arguments.output_json, "pull_requests");
  if (request.repo_type != "kernel" && request.repo_type != "model") {
    throw UsageError(fmt::format("unknown repository type '{}'", request.repo_type),
                     {.hint = suggest(request.repo_type, {"kernel", "model"})});
  }
  if (request.options.delete_others && request.tolerance.mixed_sources) {
    throw UsageError("--delete-others removes the variants that --allow-mixed-sources would keep",
                     {.hint = "pass one of them"});
  }
  if (!request.options.release.empty()) {
    require_final_version(request.options.release);
  }
  UploadSession session(context.host, request);
  if (arguments.check_access) {
    const std::string id = session.check_access();
    context.print({{"ok", true}, {"repo_id", id}}, fmt::format("ready to upload to {}\n", id));
  } else {
    print_result(context, arguments,
                 builds ? session.build_and_upload(arguments.build.request(context))
                        : session.upload(request.folder),
                 file);
  }
  return 0;
}

void add_upload_options(CommandLine& command, Arguments& arguments) {
  command.option("--repo-id", "OWNER/NAME", arguments.upload.repo_id,
                 "Default: the spec's repo-id");
  command.option("--branch", "NAME", arguments.upload.branch,
                 "Default: the spec's, or else v<version>");
  command.option("--repo-type", "TYPE", arguments.upload.repo_type,
                 "kernel (the default) or model");
  command.ignore_case("--repo-type");
  command.flag("--private", arguments.upload.options.make_private,
               "Create the repository as private");
  command.flag("--create-pr", arguments.upload.options.create_pr,
               "Open pull requests, and commit nothing");
  command.flag("--dry-run", arguments.upload.options.dry_run,
               "Say what would change, and change nothing");
  command.flag("--delete-others", arguments.upload.options.delete_others,
               "Delete the branch's variants of other sources that this upload does not replace");
  command.option("--release", "VERSION", arguments.upload.options.release,
                 "Record this version on the branch, and change nothing if it has a higher one");
  command.option("--output-json", "FILE", arguments.output_json, "Also write the result here");
  command.flag("-q,--quiet", arguments.upload.quiet, "Show no progress of the upload");
  add_tolerance_flags(command, arguments.upload.tolerance);
  command.json_flag();
}

}  // namespace

void add_upload(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine alone = root.subcommand("upload", "Publish built variants on the Hugging Face Hub");
  alone.runner_option();
  alone.option("DIR", "", arguments->build.project.folder,
               "A project, a built tree or a package (default: the current folder)");
  add_upload_options(alone, *arguments);
  alone.flag("--check-access", arguments->check_access,
             "Only create the repository and try the token; nothing need be built");
  alone.on_run([arguments](Context& context) { return upload(context, *arguments, false); });

  CommandLine both = root.subcommand("build-and-upload", "Check access, build, then upload");
  arguments->build.add_to(both);
  add_upload_options(both, *arguments);
  both.on_run([arguments](Context& context) { return upload(context, *arguments, true); });
}

}  // namespace kbuild
