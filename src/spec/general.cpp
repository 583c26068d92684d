#include "spec/general.hpp"

#include <fmt/format.h>

namespace kbuild {
namespace {

// The client refuses to load a kernel that names any other.
Strings allowed_python_depends(std::optional<Backend> backend) {
  const std::map<std::optional<Backend>, Strings> allowed{
      {std::nullopt, {"einops", "helion", "tvm-ffi"}},
      {Backend::cuda, {"nvidia-cutlass-dsl"}},
      {Backend::neuron, {"nki"}},
      {Backend::xpu, {"onednn"}}};
  return allowed.contains(backend) ? allowed.at(backend) : Strings{};
}

KernelDependency read_kernel_dependency(const Node& table) {
  table.allow_only({"repo-id", "version", "revision"});
  const std::string repo_id = table.require("repo-id").text();
  const Node* version = table.find("version");
  const Node* revision = table.find("revision");
  if (version != nullptr && revision == nullptr) {
    return {.repo_id = repo_id, .version_or_revision = version->number()};
  }
  if (version == nullptr && revision != nullptr) {
    return {.repo_id = repo_id, .version_or_revision = revision->text()};
  }
  table.reject("a kernel dependency needs exactly one of 'version' and 'revision'",
               R"(write it like { repo-id = "owner/name", version = 1 })");
}

RuntimeDependencies read_depends(const Node& table, std::optional<Backend> backend, int edition) {
  RuntimeDependencies depends;
  for (const Node& item : table.items_at("python-depends")) {
    depends.python.push_back(item.one_of(allowed_python_depends(backend), "Python dependency"));
  }
  require_edition(table, "kernel-depends", edition, 5);
  for (const Node& item : table.items_at("kernel-depends")) {
    depends.kernels.push_back(read_kernel_dependency(item));
  }
  return depends;
}

std::optional<std::string> read_git_url(const Node& general, std::string_view key) {
  const auto url = general.text_at(key);
  if (url && !match(*url, R"((https?|git|ssh|git\+(ssh|https?))://[^ ]+|[^@ :/]+@[^ :/]+:[^ ]+)")) {
    general.require(key).reject(fmt::format("'{}' is not a git URL", *url),
                                "write it like https://github.com/owner/name");
  }
  return url;
}

void read_name(const Node& name, int edition, Spec& spec) {
  // Early editions allowed underscores, which the client refuses in metadata.
  const std::string dashed = to_lower(replace_all(name.text(), "_", "-"));
  spec.name = edition < 4 ? dashed : name.text();
  spec.module = replace_all(name.text(), "-", "_");
  if (!match(spec.name, kernel_name_pattern)) {
    name.reject(fmt::format("'{}' is not a valid kernel name", name.text()),
                match(dashed, kernel_name_pattern)
                    ? fmt::format("did you mean '{}'?", dashed)
                    : "use two or more lower-case letters, digits and inner dashes, and start "
                      "with a letter");
  }
}

void read_hub(const Node& hub, Spec& spec) {
  hub.allow_only({"repo-id", "branch"});
  spec.hub_repo_id = hub.text_at("repo-id");
  spec.hub_branch = hub.text_at("branch");
}

void read_early_general(const Node& general, Spec& spec) {
  general.allow_only({"name", "universal", "cuda-minver", "cuda-maxver", "hub", "python-depends"});
  spec.sdk_versions[Backend::cuda] = read_range(general, "cuda-minver", "cuda-maxver");
  for (const Node& item : general.items_at("python-depends")) {
    const std::string name = item.one_of({"einops", "nvidia-cutlass-dsl"}, "Python dependency");
    (name == "einops" ? spec.depends : spec.backend_depends[Backend::cuda]).python.push_back(name);
  }
}

void read_current_general(const Node& general, int edition, Spec& spec) {
  general.allow_only({"name", "edition", "version", "license", "backends", "build-layout",
                      "upstream", "source", "python-depends", "kernel-depends", "hub", "cuda",
                      "neuron", "tpu", "xpu"});
  require_edition(general, "tpu", edition, 5);
  require_edition(general, "build-layout", edition, 6);
  if (const Node* layout = general.find("build-layout")) {
    spec.layout = layout->choice(layout_name, "layout");
  }
  if (edition > 3 || general.find("version") != nullptr) {
    spec.version = general.require("version").number();
  }
  if (edition > 3 || general.find("license") != nullptr) {
    spec.license = general.require("license").text();
  }
  spec.upstream = read_git_url(general, "upstream");
  spec.source = read_git_url(general, "source");
  const Node& backends = general.require("backends");
  for (const Node& item : backends.items()) {
    append_missing(spec.backends, {item.choice(backend_name, "backend")});
  }
  if (spec.backends.empty()) {
    backends.reject("general.backends is empty", R"(name at least one, such as "cuda")");
  }
  spec.depends = read_depends(general, std::nullopt, edition);

  general.table_at("cuda").allow_only({"minver", "maxver", "python-depends", "kernel-depends"});
  general.table_at("neuron").allow_only({"python-depends", "kernel-depends"});
  general.table_at("xpu").allow_only({"python-depends", "kernel-depends"});
  general.table_at("tpu").allow_only({"python-depends"});
  spec.sdk_versions[Backend::cuda] = read_range(general.table_at("cuda"), "minver", "maxver");
  for (const Backend backend : {Backend::cuda, Backend::neuron, Backend::tpu, Backend::xpu}) {
    const auto depends = read_depends(general.table_at(backend_name(backend)), backend, edition);
    if (depends != RuntimeDependencies{}) {
      spec.backend_depends[backend] = depends;
    }
  }
}

}  // namespace

void require_edition(const Node& table, std::string_view key, int edition, int needed) {
  if (const Node* entry = table.find(key); entry != nullptr && edition < needed) {
    entry->reject_key(fmt::format("{} needs edition {}, and this spec is edition {}", entry->path,
                                  needed, edition),
                      "take the key out, run `kbuild update-build`, and put it back");
  }
}

VersionRange read_range(const Node& table, std::string_view min_key, std::string_view max_key) {
  VersionRange range{.min = table.version_at(min_key).transform(&Version::series),
                     .max = table.version_at(max_key).transform(&Version::series)};
  if (range.min && range.max && *range.max < *range.min) {
    table.require(max_key).reject(
        fmt::format("{} is below {}, which is {}", max_key, min_key, range.min->text()),
        "swap the two, or remove one");
  }
  return range;
}

void read_general(const Node& general, int edition, Spec& spec) {
  spec.license = unknown_license;
  if (edition < 3) {
    read_early_general(general, spec);
  } else {
    read_current_general(general, edition, spec);
  }
  read_name(general.require("name"), edition, spec);
  read_hub(general.table_at("hub"), spec);
}

}  // namespace kbuild
