#include "release/upload.hpp"

#include <fmt/format.h>

#include "build.hpp"
#include "commands.hpp"
#include "output_file.hpp"
#include "release.hpp"
#include "release/staleness.hpp"
#include "support/download.hpp"

namespace kbuild {
namespace {

struct Arguments {
  BuildArguments build;
  std::string repo_id;
  std::string branch;
  std::string repo_type = "kernel";
  std::string output_json;
  UploadOptions options;
  Insistence insistence;
  bool quiet = false;
  bool check_access = false;
};

// Passes on only warnings and errors.
class QuietReporter final : public Reporter {
 public:
  explicit QuietReporter(Reporter& loud) : loud_(loud) {}

  void notice(const std::string& /*text*/) override {}
  void warning(const std::string& text) override { loud_.warning(text); }
  void error(const Error& error) override { loud_.error(error); }
  void expect(std::size_t /*tasks*/) override {}
  TaskId start(const std::string& /*label*/) override { return 0; }
  void transferred(TaskId /*task*/, std::uint64_t /*bytes*/, std::uint64_t /*total*/) override {}
  void finish(TaskId /*task*/, Outcome /*outcome*/, const std::string& /*output*/) override {}

 private:
  Reporter& loud_;
};

// What the command line leaves open comes from the spec, and then from a package's manifest.
void fill_in_destination(Arguments& arguments, const ReleaseTree& tree) {
  const std::string& folder = arguments.build.project.folder;
  const bool needs_spec = arguments.repo_id.empty() || arguments.branch.empty();
  const Spec spec = needs_spec && !spec_files_in(folder).empty()
                        ? read_spec(parse_spec_file(find_spec_file(folder)))
                        : Spec{};
  if (arguments.repo_id.empty()) {
    arguments.repo_id = spec.hub_repo_id.value_or(tree.repo_id.value_or(""));
  }
  if (arguments.branch.empty()) {
    arguments.branch = spec.hub_branch.value_or(tree.branch.value_or(""));
  }
  if (arguments.repo_id.empty()) {
    throw UsageError("no repository is named",
                     {.hint = "pass --repo-id, or set repo-id in [general.hub]"});
  }
  require_repo_id(arguments.repo_id);
  if (!arguments.branch.empty()) {
    require_branch_name(arguments.branch);
  }
}

void print_result(const Context& context, const Arguments& arguments,
                  const HubRepository& repository, const UploadResult& result,
                  const std::optional<OutputFile>& file) {
  const std::string& branch = result.plans.front().branch.name;
  const std::string url = without_credentials(repository.web_url()) + "/tree/" + branch;
  Json json{{"status", "no_changes"},
            {"repo_id", repository.id()},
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
  } else if (arguments.options.dry_run) {
    json["status"] = "dry_run";
    text = planned;
  } else if (!result.pull_requests.empty()) {
    json["status"] = "pull_request_created";
    for (const auto& [target, request] : result.pull_requests) {
      json["pull_requests"].push_back({{"branch", target}, {"url", request}});
      text += fmt::format("Pull request created: {}\n", request);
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

class UploadCommand {
 public:
  UploadCommand(const Context& context, Arguments arguments)
      : arguments_(std::move(arguments)),
        environment_(context.host.environment),
        context_(context),
        quiet_(context.host.reporter),
        host_{.store = context.host.store,
              .runner = context.host.runner,
              .reporter = arguments_.quiet ? quiet_ : context.host.reporter,
              .stop = context.host.stop,
              .environment = without_hub_secrets(environment_),
              .micromamba = context.host.micromamba},
        result_file_(json_output(host_, arguments_.output_json, "pull_requests")) {
    context_.host.environment = host_.environment;
    arguments_.options.allow_api_change = arguments_.insistence.api_change;
    if (arguments_.repo_type != "kernel" && arguments_.repo_type != "model") {
      throw UsageError(fmt::format("unknown repository type '{}'", arguments_.repo_type),
                       {.hint = suggest(arguments_.repo_type, {"kernel", "model"})});
    }
  }

  int upload() {
    if (!arguments_.check_access) {
      return send(read_release_tree(arguments_.build.project.folder));
    }
    const std::string id = check_access();
    context_.print({{"ok", true}, {"repo_id", id}}, fmt::format("ready to upload to {}\n", id));
    return 0;
  }

  int build_and_upload() {
    Workspace workspace = open_project(context_, arguments_.build.project);
    check_access();
    const BuildReport report = build_workspace(context_, workspace, arguments_.build);
    if (!report.succeeded) {
      throw Error("the build failed, so nothing was uploaded");
    }
    Strings built;
    for (const Json& variant : report.json.at("variants")) {
      if (variant.at("status") == "built") {
        built.push_back(variant.at("name"));
      }
    }
    return send(read_release_tree(arguments_.build.out_folder(), built));
  }

 private:
  // Logs in anew each time, since a token from an exchange may not outlast a build.
  void with_hub(const std::function<void(Uploader&, HubRepository&)>& work) {
    try {
      HttpClient http(environment_, host_.reporter, host_.stop);
      HubRepository repository(http, find_hub_login(environment_, http), arguments_.repo_type,
                               arguments_.repo_id);
      Uploader uploader(host_, context_.cache, http, repository, arguments_.options);
      work(uploader, repository);
    } catch (const Json::exception& error) {
      throw Error("the Hub's answer is not in the form that kbuild knows",
                  {.detail = error.what(), .hint = "check HF_ENDPOINT, and any proxy on the way"});
    }
  }

  std::string check_access() {
    fill_in_destination(arguments_, {});
    std::string id;
    with_hub([&](Uploader& uploader, HubRepository& repository) {
      uploader.check_access();
      id = repository.id();
    });
    return id;
  }

  int send(const ReleaseTree& found) {
    if (const auto project = project_beside(arguments_.build.project.folder)) {
      require_fresh(found, *project, arguments_.insistence.tolerance.stale, host_.reporter);
    }
    const ReleaseTree tree = merge_trees({found}, host_.reporter);
    fill_in_destination(arguments_, tree);
    require_fit(tree, arguments_.insistence.tolerance, host_.reporter);
    with_hub([&](Uploader& uploader, HubRepository& repository) {
      const std::string branch = arguments_.branch.empty() ? tree.label() : arguments_.branch;
      print_result(context_, arguments_, repository, uploader.upload(tree, branch), result_file_);
    });
    return 0;
  }

  Arguments arguments_;
  Environment environment_;  // The only one with the token.
  Context context_;
  QuietReporter quiet_;
  Host host_;
  std::optional<OutputFile> result_file_;
};

void add_upload_options(CommandLine& command, Arguments& arguments) {
  command.option("--repo-id", "OWNER/NAME", arguments.repo_id, "Default: the spec's repo-id");
  command.option("--branch", "NAME", arguments.branch, "Default: the spec's, or else v<version>");
  command.option("--repo-type", "TYPE", arguments.repo_type, "kernel (the default) or model");
  command.ignore_case("--repo-type");
  command.flag("--private", arguments.options.make_private, "Create the repository as private");
  command.flag("--create-pr", arguments.options.create_pr,
               "Open pull requests, and commit nothing");
  command.flag("--dry-run", arguments.options.dry_run, "Say what would change, and change nothing");
  command.option("--output-json", "FILE", arguments.output_json, "Also write the result here");
  command.flag("-q,--quiet", arguments.quiet, "Show no progress of the upload");
  arguments.insistence.add_to(command);
  command.json_flag();
}

}  // namespace

void add_upload(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine upload = root.subcommand("upload", "Publish built variants on the Hugging Face Hub");
  upload.runner_option();
  upload.option("DIR", "", arguments->build.project.folder,
                "A project, a built tree or a package (default: the current folder)");
  add_upload_options(upload, *arguments);
  upload.flag("--check-access", arguments->check_access,
              "Only create the repository and try the token; nothing need be built");
  upload.on_run(
      [arguments](Context& context) { return UploadCommand(context, *arguments).upload(); });

  CommandLine both = root.subcommand("build-and-upload", "Check access, build, then upload");
  arguments->build.add_to(both);
  add_upload_options(both, *arguments);
  both.on_run([arguments](Context& context) {
    return UploadCommand(context, *arguments).build_and_upload();
  });
}

}  // namespace kbuild
