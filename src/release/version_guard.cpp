#include "release/version_guard.hpp"

#include <fmt/format.h>

#include "exec/local_strategy.hpp"
#include "support/resources.hpp"
#include "toolchain/fetch.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

std::string key_of(const FileSet& files) {
  KeyHasher key("python tree 1");
  hash_files(key, files);
  return key.finish().hex();
}

// Without a namesake, a variant is compared with any: they come from one set of sources.
const FileSet& successor_of(const std::string& name, const PythonTrees& fresh) {
  return fresh.contains(name) ? fresh.at(name) : fresh.begin()->second;
}

Json run_comparison(const Host& host, const FileSet& trees, const Json& pairs) {
  const Toolchain python{.layers = {LayerResolver().resolve("base")}};
  fetch_layers(host, python.layers, false);
  FileSet script{{"pairs.json", Blob(to_text(pairs))}};
  for (const std::string name : {"compare_api.py", "public_api.py"}) {
    script.emplace(name, Blob(std::string(resource("templates/python/" + name))));
  }

  const ActionResult result =
      run_action(host, {.label = "compare the public API",
                        .argv = {"python", "-B", "/kbuild/compare_api.py", "/trees",
                                 "/kbuild/pairs.json", "api.json"},
                        .toolchain = &python,
                        .inputs = {std::make_shared<InputFolder>("/kbuild", script),
                                   std::make_shared<InputFolder>("/trees", trees)},
                        .outputs = {"api.json"}});
  if (!result.succeeded()) {
    throw Error("cannot compare the public API", {.detail = result.printed});
  }
  return Json::parse(result.outputs.at("api.json").read());
}

}  // namespace

// _ops.py is generated, and differs between any two builds.
bool shapes_api(const std::string& path) { return path.ends_with(".py") && path != "_ops.py"; }

FileSet api_files(const FileSet& variant, const Json& metadata) {
  FileSet files = unzipped(variant, metadata);
  std::erase_if(files, [](const auto& file) { return !shapes_api(file.first); });
  return files;
}

PythonTrees python_trees_of(const ReleaseTree& tree) {
  PythonTrees trees;
  for (const auto& [name, variant] : tree.variants) {
    trees[name] = api_files(variant.files, variant.metadata);
  }
  return trees;
}

Json ApiChanges::to_json() const {
  return {{"needs_new_version", need_new_version()},
          {"incompatible", incompatible},
          {"added", added},
          {"left_behind", left_behind}};
}

ApiChanges compare_apis(const Host& host, const PythonTrees& earlier, const PythonTrees& fresh) {
  FileSet trees;
  Json pairs = Json::object();
  for (const auto& [name, old_files] : earlier) {
    const FileSet& new_files = successor_of(name, fresh);
    const Strings keys{key_of(old_files), key_of(new_files)};
    if (keys[0] != keys[1]) {
      add_under(trees, keys[0], old_files);
      add_under(trees, keys[1], new_files);
      pairs[name] = keys;
    }
  }
  ApiChanges changes;
  if (pairs.empty()) {
    return changes;
  }
  const Json results = run_comparison(host, trees, pairs);
  Strings doubts;
  for (const auto& [name, result] : results.items()) {
    append_missing(changes.incompatible, result.at("incompatible").get<Strings>());
    append_missing(changes.added, result.at("added").get<Strings>());
    append_missing(doubts, result.at("doubts").get<Strings>());
    if (!fresh.contains(name) && !result.at("added").empty()) {
      changes.left_behind.push_back(name);
    }
  }
  for (const std::string& doubt : doubts) {
    host.reporter.warning("the public API was not wholly compared: " + doubt);
  }
  return changes;
}

void guard_version(const ApiChanges& changes, std::uint64_t version, bool is_promised, Gate& gate,
                   Reporter& reporter) {
  if (!changes.need_new_version()) {
    if (!changes.added.empty()) {
      reporter.notice(fmt::format("the public API grows in every variant, so version {} holds: {}",
                                  version, join(changes.added, "; ")));
    }
    return;
  }
  Strings lines = changes.incompatible;
  if (!changes.left_behind.empty()) {
    append(lines, changes.added);
    lines.push_back("not replaced, and so without these additions: " +
                    join(changes.left_behind, ", "));
  }
  const std::string message =
      fmt::format("the public API has changed in a way that calls for version {}", version + 1);
  // By convention, version 0 promises nothing.
  if (is_promised && version != 0) {
    gate.refuse({.message = message,
                 .lines = lines,
                 .remedy = "raise general.version in the spec and build again",
                 .overruled_by = &Tolerance::api_change});
  } else {
    reporter.warning(message + ":\n  " + join(lines, "\n  "));
  }
}

}  // namespace kbuild
