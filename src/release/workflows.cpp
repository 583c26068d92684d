#include "release/workflows.hpp"

#include <fmt/format.h>

#include "generate/render.hpp"
#include "support/download.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

constexpr std::string_view expression_start = "${{";

// GitHub evaluates an expression even within quotes.
std::string yaml_text(const std::string& text) {
  if (text.contains(expression_start)) {
    throw Error(fmt::format("GitHub would read '{}' as an expression", text),
                {.hint = fmt::format("choose a name without {}", expression_start)});
  }
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

void check_source(const WorkflowOptions& options) {
  if (options.kbuild_url.empty() && options.kbuild_pin.empty()) {
    return;
  }
  if (!match(options.kbuild_url, "(https?|file)://.+") ||
      without_credentials(options.kbuild_url) != options.kbuild_url ||
      !match(options.kbuild_pin, "[0-9a-f]{40}|[0-9a-f]{64}")) {
    throw UsageError("--kbuild-url and --kbuild-pin do not name a release of kbuild",
                     {.hint = "give a tarball's URL and its SHA-256, or a git URL and a whole "
                              "commit id; the URL is committed, so leave out any password"});
  }
}

// GitHub's expressions and the template's own tags start alike.
Blob render_workflow(const std::string& name, const Json& data) {
  const std::string_view text = resource("templates/ci/" + name + ".yml.in");
  return Blob(render_jinja(replace_all(text, expression_start, "{{ expression_start }}"), data));
}

}  // namespace

fs::path repository_root(const Project& project) {
  for (fs::path folder = project.root; folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / ".git")) {
      return folder;
    }
  }
  return project.root;
}

FileSet render_workflows(const Project& project, const WorkflowOptions& options) {
  check_source(options);
  constexpr std::size_t largest_matrix = 256;
  if (options.shards > largest_matrix) {
    throw UsageError(fmt::format("GitHub runs at most {} jobs in a matrix", largest_matrix));
  }
  Strings shards;
  while (shards.size() < options.shards) {
    shards.push_back(std::to_string(shards.size() + 1));
  }
  const bool pinned = !options.kbuild_url.empty();
  const std::string stem = "kbuild-" + project.spec.name;
  const Json data{{"expression_start", expression_start},
                  {"name", project.spec.name},
                  {"action", "./.github/actions/" + stem},
                  {"folder", yaml_text(project.root.lexically_relative(repository_root(project)))},
                  {"url", pinned ? yaml_text(options.kbuild_url) : "${{ vars.KBUILD_URL }}"},
                  {"pin", pinned ? yaml_text(options.kbuild_pin) : "${{ vars.KBUILD_PIN }}"},
                  {"upload", project.spec.hub_repo_id.has_value()},
                  {"shard_count", options.shards},
                  {"shards", join(shards, ", ")},
                  {"sign", options.sign}};
  return {{".github/actions/" + stem + "/action.yml", render_workflow("action", data)},
          {".github/workflows/" + stem + "-quick.yml", render_workflow("quick", data)},
          {".github/workflows/" + stem + "-release.yml", render_workflow("release", data)}};
}

}  // namespace kbuild
