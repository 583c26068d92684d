#include "release/workflows.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "generate/render.hpp"
#include "release/watched_paths.hpp"
#include "store/remote_storage.hpp"
#include "support/download.hpp"
#include "support/resources.hpp"
#include "support/s3.hpp"
#include "toolchain/lock_file.hpp"

namespace kbuild {
namespace {

constexpr std::string_view expression_start = "${{";
constexpr const char* gitlab_root_file = ".gitlab-ci.yml";
constexpr std::string_view gitlab_pattern = ".gitlab/kbuild-*.yml";

constexpr std::size_t largest_github_matrix = 256;
// A GitLab job can wait for 50 others. A build waits for the plan and each shard, and the last job
// for each build, each verification and each GPU.
constexpr std::size_t most_gitlab_shards = 49;
constexpr std::size_t most_gitlab_builds = 20;
constexpr std::size_t most_gpu_runners = 10;
constexpr std::size_t most_gitlab_patterns = 50;

// PEP 440's final and post releases, in the syntax that bash and GitLab share. Without a dot it
// would be a moving tag, such as v1.
constexpr std::string_view final_version =
    R"((0|[1-9][0-9]*)(\.(0|[1-9][0-9]*))+(\.post(0|[1-9][0-9]*))?)";
constexpr int dry_run_status = 75;

std::string yaml_text(const std::string& text, CiProvider provider) {
  // GitHub evaluates an expression even within quotes, and GitLab a variable.
  if (provider == CiProvider::github && text.contains(expression_start)) {
    throw Error(fmt::format("GitHub would read '{}' as an expression", text),
                {.hint = fmt::format("choose a name without {}", expression_start)});
  }
  return Json(provider == CiProvider::gitlab ? replace_all(text, "$", "$$") : text)
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string shell_text(const std::string& text) {
  return "'" + replace_all(text, "'", R"('\'')") + "'";
}

Strings shell_texts(Strings texts) {
  std::ranges::transform(texts, texts.begin(), shell_text);
  return texts;
}

void check_source(const WorkflowOptions& options) {
  if (options.kbuild_url.empty() && options.kbuild_pin.empty()) {
    return;
  }
  if (!match(options.kbuild_url, "(https?|file)://.+") ||
      without_secrets(options.kbuild_url) != options.kbuild_url ||
      !match(options.kbuild_pin, "[0-9a-f]{40}|[0-9a-f]{64}")) {
    throw UsageError(
        "--kbuild-url and --kbuild-pin do not name a release of kbuild",
        {.hint = "give a tarball's URL and its SHA-256, or an https git URL and a whole "
                 "commit id; the URL is committed, so leave out any password"});
  }
}

void check_remote_cache(const std::string& url) {
  if (is_s3_url(url)) {
    parse_s3_url(url);
  } else if (!url.empty() &&
             (!match(url, "https?://.+") || without_credentials_or_query(url) != url)) {
    throw UsageError("--remote-cache does not name a cache that runners can share",
                     {.hint = "give a URL that starts with s3://, https:// or http://; it is "
                              "committed, so leave out any password"});
  }
}

void check_counts(const WorkflowOptions& options) {
  if (options.timeout == 0) {
    throw UsageError("--timeout takes a number of minutes above 0");
  }
  if (options.provider == CiProvider::github && options.shards > largest_github_matrix) {
    throw UsageError(fmt::format("GitHub runs at most {} jobs in a matrix", largest_github_matrix));
  }
  if (options.provider == CiProvider::gitlab && options.shards > most_gitlab_shards) {
    throw UsageError(fmt::format("a GitLab job can wait for at most {} shards", most_gitlab_shards),
                     {.hint = "give --shards a lower number"});
  }
  if (options.gpu_runners.size() > most_gpu_runners) {
    throw UsageError(fmt::format("--gpu-runner can be given at most {} times", most_gpu_runners),
                     {.hint = "give runners of one kind a label that they share"});
  }
}

bool sends_to_pypi(const Spec& spec, const WorkflowOptions& options) {
  const bool asked = options.pypi || !options.pypi_variants.empty();
  if (asked && built_against(spec.framework) != Framework::torch &&
      spec.framework != Framework::torch_noarch) {
    throw UsageError(
        fmt::format("a [{}] project has no wheel for PyPI", framework_name(spec.framework)),
        {.hint = "leave out --pypi; a release still attaches a wheel for each variant"});
  }
  return asked;
}

// For `rules:changes`, as YAML. A path may be a file, a submodule or a folder.
Strings gitlab_patterns(const Strings& paths) {
  Strings patterns;
  for (std::string path : paths) {
    // GitLab has no escape for a variable here, and to match too much is harmless.
    std::ranges::replace_if(
        path, [](char letter) { return std::string_view(R"(\*[]{}$%)").contains(letter); }, '?');
    patterns.push_back(yaml_text(path + "{,/**/*}", CiProvider::gitlab));
  }
  return patterns;
}

// Each as a YAML list.
Strings gpu_runner_lists(const WorkflowOptions& options) {
  Strings lists;
  for (const std::string& runner : options.gpu_runners) {
    Strings labels = runner.empty() ? Strings{""} : split(runner, ",", Empty::keep);
    for (std::string& label : labels) {
      if (trim(label).empty()) {
        throw UsageError(fmt::format("--gpu-runner '{}' has an empty label", runner),
                         {.hint = "write it like gpu, or self-hosted,h100"});
      }
      label = yaml_text(std::string(trim(label)), options.provider);
    }
    append_missing(lists, {fmt::format("[{}]", join(labels, ", "))});
  }
  return lists;
}

// A GPU runner is of the machine that kbuild runs on, whatever the project is released for.
bool has_variant_for_gpu_runner(const Project& project, const Catalog& catalog) {
  const Selection selection{.platforms = {&build_machine}, .quick = true};
  return std::ranges::any_of(
      select_variants(project, catalog, selection).variants,
      [](const Variant& variant) { return device_of(variant.backend) != nullptr; });
}

// The variables that open a remote cache, each with the expression that gives it on GitHub.
Json cache_variables(const std::string& url) {
  Json variables = Json::array();
  const auto add = [&](const auto& names) {
    for (const char* name : names) {
      const std::string value = match(name, ".*_(KEY|TOKEN|PASSWORD)")
                                    ? fmt::format("secrets.{}", name)
                                    : fmt::format("secrets.{0} || vars.{0}", name);
      variables.push_back({{"name", name}, {"value", "${{ " + value + " }}"}});
    }
  };
  if (is_s3_url(url)) {
    add(s3_variables);
  } else if (!url.empty()) {
    add(credential_variables);
  }
  return variables;
}

std::string cache_notice(const std::string& url, CiProvider provider) {
  return fmt::format("the remote cache takes the {} {}",
                     provider == CiProvider::github ? "repository secrets" : "CI/CD variables",
                     is_s3_url(url)
                         ? "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_REGION or "
                           "AWS_ENDPOINT_URL_S3"
                         : "KBUILD_REMOTE_CACHE_TOKEN, or KBUILD_REMOTE_CACHE_USER and _PASSWORD");
}

fs::path repository_root(const Project& project) {
  for (fs::path folder = project.root; folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / ".git")) {
      return folder;
    }
  }
  return project.root;
}

// GitHub's expressions and the template's own tags start alike.
std::string render_yaml(const std::string& name, const Json& data) {
  const std::string_view text = resource("templates/ci/" + name + ".yml.in");
  return render_jinja(replace_all(text, expression_start, "{{ expression_start }}"), data);
}

void add_github_files(Json data, Workflows& workflows) {
  Strings shards;
  while (shards.size() < data.at("shard_count").get<std::size_t>()) {
    shards.push_back(std::to_string(shards.size() + 1));
  }
  data["shards"] = join(shards, ", ");
  // Parts that jobs share. The later ones hold the first two.
  for (const std::string part :
       {"set_up", "start", "plan", "each_variant", "each_gpu", "cache_access", "package"}) {
    std::string text = render_yaml("github/" + part, data);
    text.pop_back();
    data[part] = text;
  }
  workflows.files.emplace(data.at("steps_folder").get<std::string>() + "/action.yml",
                          Blob(render_yaml("github/action", data)));
  for (const std::string name : {"quick", "release"}) {
    workflows.files.emplace(
        fmt::format(".github/workflows/{}-{}.yml", data.at("stem").get<std::string>(), name),
        Blob(render_yaml("github/" + name, data)));
  }
  if (data.at("has_gpu_runners") == true) {
    workflows.notices.emplace_back(
        "the GPU job skips forks, but a fork can edit a workflow: in the repository's Actions "
        "settings, require approval for all external contributors");
  }
}

// .gitlab-ci.yml belongs to the team, so it is written only where there is none.
void add_gitlab_files(const Json& data, Workflows& workflows) {
  const std::string jobs = fmt::format(".gitlab/{}.yml", data.at("stem").get<std::string>());
  workflows.files.emplace(jobs, Blob(render_yaml("gitlab/jobs", data)));
  const fs::path root_file = workflows.root / gitlab_root_file;
  if (!fs::exists(fs::symlink_status(root_file))) {
    workflows.files.emplace(gitlab_root_file, Blob(render_yaml("gitlab/root", data)));
    return;
  }
  const std::string text = fs::is_regular_file(root_file) ? read_file(root_file) : "";
  if (!text.contains(jobs) && !text.contains(gitlab_pattern)) {
    workflows.warnings.push_back(
        fmt::format("{} is left as it is. Add `- local: {}` under its `include`; the jobs need the "
                    "stage `test`, and pipelines for merge requests and tags",
                    gitlab_root_file, jobs));
  }
}

std::string upload_notice(const Spec& spec, const std::string& stem, CiProvider provider) {
  if (spec.is_extension()) {
    return "a release makes wheels and uploads nothing, since the Hub takes no [torch-extension]";
  }
  if (!spec.hub_repo_id) {
    return "a release is packaged but not uploaded, since the spec has no repo-id";
  }
  return provider == CiProvider::github
             ? fmt::format("a release uploads with the secret HF_TOKEN of the environment {}", stem)
             : fmt::format(
                   "a release uploads with the CI/CD variable HF_TOKEN: protect it and "
                   "your tags, and limit it to the environment {}",
                   stem);
}

Strings release_notices(const Spec& spec, const std::string& stem, const WorkflowOptions& options) {
  const bool github = options.provider == CiProvider::github;
  Strings notices{
      fmt::format("only a final tag such as {}-v{}{} publishes; to approve each release, give the "
                  "environment {} {}",
                  spec.name, tag_version(spec), tag_version(spec).contains('.') ? "" : ".0.0", stem,
                  github ? "required reviewers" : "approval rules"),
      upload_notice(spec, stem, options.provider)};
  if (!options.no_pages) {
    notices.emplace_back(github ? "the wheels' indexes go to the branch gh-pages, which GitHub "
                                  "Pages must serve; --no-pages leaves them out"
                                : "the wheels' indexes become the project's GitLab Pages once you "
                                  "set the CI/CD variable KBUILD_CI_REPLACE_PAGES to true; if it "
                                  "has a site already, pass --no-pages");
  }
  if (sends_to_pypi(spec, options)) {
    notices.push_back(
        fmt::format("on PyPI, give {} a trusted publisher with the file {} and the environment {}",
                    spec.name, github ? stem + "-release.yml" : gitlab_root_file, stem));
  }
  if (!options.remote_cache.empty()) {
    notices.push_back(cache_notice(options.remote_cache, options.provider));
  }
  return notices;
}

}  // namespace

CiProvider parse_ci_provider(const std::string& name) {
  if (const Strings names{"github", "gitlab"}; !contains(names, name)) {
    throw UsageError(fmt::format("unknown provider '{}'", name), {.hint = suggest(name, names)});
  }
  return name == "github" ? CiProvider::github : CiProvider::gitlab;
}

std::string platform_options(const Machines& platforms) {
  std::string options;
  for (const Machine* machine : platforms) {
    options += fmt::format(" --platform {}", machine->cpu);
  }
  return options;
}

std::string tag_version(const Spec& spec) {
  const std::string& own = spec.extension.project.version;
  return spec.is_extension() ? own.substr(0, own.find('+')) : std::to_string(spec.version);
}

Workflows render_workflows(const Project& project, const Catalog& catalog,
                           const WorkflowOptions& options) {
  check_source(options);
  check_counts(options);
  check_remote_cache(options.remote_cache);
  const Spec& spec = project.spec;
  Workflows workflows{.root = repository_root(project)};

  Strings gpu_runners = gpu_runner_lists(options);
  if (!gpu_runners.empty() && !has_variant_for_gpu_runner(project, catalog)) {
    workflows.warnings.emplace_back(
        "there is no GPU job, since no variant is for CUDA or ROCm on x86-64");
    gpu_runners.clear();
  }
  const bool pinned = !options.kbuild_url.empty();
  if (!pinned) {
    workflows.warnings.emplace_back(
        "the workflows need the repository variables KBUILD_URL and KBUILD_PIN, which a fork's run "
        "cannot read; --kbuild-url and --kbuild-pin write those into the files instead");
  }

  const bool github = options.provider == CiProvider::github;
  const std::string stem = "kbuild-" + spec.name;
  const std::string steps_folder = (github ? ".github/actions/" : ".gitlab/") + stem;
  const fs::path folder = project.root.lexically_relative(workflows.root);
  const auto text = [&](const std::string& value) { return yaml_text(value, options.provider); };
  const auto jobs_for = [&](bool quick) {
    const Selection selection{.platforms = options.platforms, .quick = quick};
    return std::clamp<std::size_t>(select_variants(project, catalog, selection).variants.size(), 1,
                                   most_gitlab_builds);
  };
  Strings paths = watched_paths(
      workflows.root, folder,
      github ? Strings{steps_folder, fmt::format(".github/workflows/{}-quick.yml", stem),
                       fmt::format(".github/workflows/{}-release.yml", stem)}
             : Strings{steps_folder, steps_folder + ".yml", gitlab_root_file});
  if (!github && paths.size() > most_gitlab_patterns) {
    workflows.warnings.push_back(
        fmt::format("every merge request builds {}, since it reads {} paths and GitLab watches {}",
                    spec.name, paths.size(), most_gitlab_patterns));
    paths.clear();
  }
  const std::string& cache = options.remote_cache;
  Json data{{"expression_start", expression_start},
            {"github", github},
            {"name", spec.name},
            {"stem", stem},
            {"steps_folder", steps_folder},
            {"steps", fmt::format("bash {}/steps.sh", steps_folder)},
            {"shell_folder", shell_text(folder)},
            {"pinned", pinned},
            {"url", pinned ? text(options.kbuild_url) : "${{ vars.KBUILD_URL }}"},
            {"pin", pinned ? text(options.kbuild_pin) : "${{ vars.KBUILD_PIN }}"},
            {"upload", spec.hub_repo_id && !spec.is_extension()},
            {"version_from_tag", !spec.is_extension()},
            {"shard_count", options.shards},
            {"shards_by_artifact", options.shards > 0 && cache.empty()},
            {"has_cache", !cache.empty()},
            {"cache_is_s3", is_s3_url(cache)},
            {"shell_cache", shell_text(cache)},
            {"cache_variables", cache_variables(cache)},
            {"platform_options", platform_options(options.platforms)},
            {"gpu_runners", gpu_runners},
            {"has_gpu_runners", !gpu_runners.empty()},
            {"has_paths", !paths.empty()},
            {"shell_paths", shell_texts(paths)},
            {"timeout", options.timeout},
            {"final_version", final_version},
            {"dry_run_status", dry_run_status},
            {"pages", !options.no_pages},
            {"pypi", sends_to_pypi(spec, options)},
            {"shell_pypi_variants", shell_texts(options.pypi_variants)},
            {"sign", options.sign}};
  workflows.files.emplace(steps_folder + "/steps.sh", Blob(render("ci/steps.sh.in", data)));
  workflows.files.emplace(steps_folder + "/wheels.py",
                          Blob(std::string(resource("templates/ci/wheels.py"))));
  workflows.notices = release_notices(spec, stem, options);
  if (github) {
    add_github_files(std::move(data), workflows);
  } else {
    data.update({{"gitlab_pattern", gitlab_pattern},
                 {"changes", gitlab_patterns(paths)},
                 {"lock", text((folder / lock_file).lexically_normal())},
                 {"quick_jobs", jobs_for(true)},
                 {"release_jobs", jobs_for(false)}});
    add_gitlab_files(data, workflows);
  }
  return workflows;
}

}  // namespace kbuild
