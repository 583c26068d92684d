#include <fmt/format.h>

#include <algorithm>

#include "backend/installed_sdk.hpp"
#include "commands.hpp"
#include "project_arguments.hpp"
#include "session/needed_layers.hpp"
#include "toolchain/exported.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/imports.hpp"

namespace kbuild {
namespace {

std::string describe_exercise(const Target& target) {
  switch (target.exercised) {
    case Exercised::run:
      if (target.is_cross()) {
        return "run under qemu";
      }
      return target.compute.backend == Backend::cpu ? "run on a CPU" : "run on a GPU";
    case Exercised::compiled:
      return "only compiled";
    case Exercised::never:
      break;
  }
  return "not exercised";
}

Json describe_layer(const Layer& layer, const Store& store) {
  const auto size = store.layer_size(layer.digest);
  return {{"name", layer.name},
          {"digest", layer.digest.hex()},
          {"download_bytes", download_size(layer)},
          {"disk_bytes", size ? Json(*size) : Json()},
          {"path", size ? Json(store.layer_root(layer.digest)) : Json()}};
}

int list(const Context& context) {
  const Catalog catalog = builtin_catalog();
  const Store& store = context.host.store;
  LayerResolver resolver;
  Json toolchains = Json::array();
  std::vector<Strings> rows{{"TOOLCHAIN", "DEFAULT", "TRIED", "TORCH SDK", "ON DISK"}};
  for (const Target& target : catalog.targets) {
    Json layers = Json::array();
    std::uint64_t bytes = 0;
    bool fetched = true;
    for (const LayerPtr& layer : toolchain_of_row(target, resolver).layers) {
      layers.push_back(describe_layer(*layer, store));
      bytes += store.layer_size(layer->digest).value_or(0);
      fetched = fetched && store.has_layer(layer->digest);
    }
    const bool by_default = is_default(target, catalog);
    toolchains.push_back({{"name", target.name()},
                          {"backend", backend_name(target.compute.backend)},
                          {"default", by_default},
                          {"exercised", exercised_name(target.exercised)},
                          {"derived", target.is_derived()},
                          {"fetched", fetched},
                          {"archs", texts_of(target.compute.archs)},
                          {"layers", layers}});
    const char* sdk = target.is_derived() ? "derived" : "own wheel";
    rows.push_back({target.name(), by_default ? "yes" : "", describe_exercise(target),
                    target.release.framework == Framework::torch ? sdk : "",
                    fetched ? format_bytes(bytes) : ""});
  }
  Json imports = Json::array();
  for (const auto& [name, import] : read_imports(store)) {
    imports.push_back(describe_layer(*import.layer, store));
    rows.push_back({name, "", "imported", "",
                    format_bytes(store.layer_size(import.layer->digest).value_or(0))});
  }
  for (const std::string& name : catalog.never_exercised_layers) {
    rows.push_back({name + " (headers)", "", "not exercised", "", ""});
  }
  context.print({{"toolchains", toolchains},
                 {"imports", imports},
                 {"never_exercised_layers", catalog.never_exercised_layers}},
                format_table(rows));
  return 0;
}

void print_layers(const Context& context, const std::vector<LayerPtr>& layers,
                  Json more = Json::object(), const std::string& last_line = {}) {
  more["layers"] = Json::array();
  std::vector<Strings> rows;
  for (const LayerPtr& layer : layers) {
    const Store& store = context.host.store;
    more["layers"].push_back(describe_layer(*layer, store));
    rows.push_back({layer->name, format_bytes(store.layer_size(layer->digest).value_or(0))});
  }
  context.print(more, format_table(rows) + last_line);
}

int fetch(const Context& context, const ProjectArguments& arguments) {
  const ProjectRequest request = arguments.request();
  std::vector<LayerPtr> layers;
  if (is_without_project(request)) {
    layers = catalog_layers(request);
    fetch_layers(context.host, layers, arguments.offline);
  } else {
    const PinnedProject pinned = pin_toolchains(open_project(context.host, request), request);
    fetch_toolchains(context.host, pinned, request);
    for (const Variant& variant : pinned.selected.variants) {
      append_missing(layers, pinned.toolchains.at(variant.name).needed_layers());
    }
  }
  print_layers(context, layers);
  return 0;
}

// What `export` and `mirror` take.
struct CarryArguments {
  ProjectArguments project;
  Strings more_layers;
  std::string out;
  bool overwrite = false;

  void add_to(CommandLine& command) {
    project.add_selection(command);
    command.repeated("--layer", "NAME", more_layers,
                     "Also this layer of the catalog, such as shell-tools");
    command.ignore_case("--layer");
    command.json_flag();
  }

  fs::path out_path() const {
    if (out == "-" || match(out, "[A-Za-z0-9+]+:/.*")) {
      throw UsageError(fmt::format("--out takes a path on this machine, not '{}'", out),
                       {.hint = "copy the result afterwards, such as with `aws s3 sync`"});
    }
    return fs::absolute(out);
  }
};

int export_to(const Context& context, const CarryArguments& arguments) {
  const fs::path file = arguments.out_path();
  if (fs::exists(file) && !(arguments.overwrite && fs::is_regular_file(file))) {
    throw Error(fmt::format("{} exists", arguments.out),
                {.hint = fs::is_regular_file(file) ? "pass --overwrite to replace it"
                                                   : "name a file, such as toolchains.tar.zst"});
  }
  const auto layers =
      needed_layers(context.host, arguments.project.request(), arguments.more_layers);
  fetch_layers(context.host, layers, arguments.project.offline);
  export_layers(context.host, layers, file);
  const std::string hash = Digest::of_file(file).hex();
  print_layers(context, layers, {{"file", file}, {"bytes", fs::file_size(file)}, {"sha256", hash}},
               fmt::format("wrote {} ({}), with the SHA-256 {}\n", arguments.out,
                           format_bytes(fs::file_size(file)), hash));
  return 0;
}

int mirror(const Context& context, const CarryArguments& arguments) {
  const fs::path folder = arguments.out_path();
  const std::size_t added = fill_mirror(
      context.host, needed_layers(context.host, arguments.project.request(), arguments.more_layers),
      folder);
  context.print({{"folder", folder}, {"added", added}},
                fmt::format("added {} to {}\n", count_of(added, "file"), arguments.out));
  return 0;
}

int import_file(const Context& context, const fs::path& file) {
  Json layers = Json::array();
  std::vector<Strings> rows;
  for (const ImportedLayer& layer : import_layers(context.host, file)) {
    layers.push_back(
        {{"name", layer.name}, {"digest", layer.digest.hex()}, {"added", layer.is_new}});
    rows.push_back({layer.name, layer.is_new ? "added" : "already there"});
  }
  context.print({{"layers", layers}}, format_table(rows));
  return 0;
}

int import_from(const Context& context, const fs::path& path) {
  if (fs::is_regular_file(path)) {
    return import_file(context, path);
  }
  if (!fs::is_directory(path)) {
    throw Error(
        fmt::format("{} {}", path.string(),
                    fs::exists(path) ? "is neither a plain file nor a folder" : "does not exist"),
        {.hint =
             "name a file from `kbuild toolchain export`, or the folder of CUDA, ROCm or Torch"});
  }
  const InstalledSdk sdk = find_installed_sdk(path);
  context.host.reporter.notice("importing " + sdk.root.string());
  const Import import = import_sdk(context.host, sdk);
  const std::string& name = import.layer->name;
  context.host.reporter.notice(
      fmt::format("to build with it, put {} = \"{}\" in a [[toolchain]] table of {}",
                  import.facts.torch ? "torch" : "compute", name, settings_file));
  context.print(describe_layer(*import.layer, context.host.store), name + '\n');
  return 0;
}

}  // namespace

void add_toolchain(CommandLine& root) {
  CommandLine group = root.subcommand("toolchain", "List, fetch, carry and mirror toolchains");

  CommandLine listing =
      group.subcommand("list", "Show the catalog, and how far each row was tried");
  listing.json_flag();
  listing.on_run(list);

  const auto arguments = std::make_shared<ProjectArguments>();
  CommandLine fetching =
      group.subcommand("fetch", "Fetch a project's toolchains, or without one the catalog's");
  arguments->add_selection(fetching);
  arguments->add_fetch_options(fetching);
  fetching.json_flag();
  fetching.on_run([arguments](Context& context) { return fetch(context, *arguments); });

  const auto exported = std::make_shared<CarryArguments>();
  CommandLine exporting = group.subcommand("export", "Write all that a lock needs into one file");
  exporting.required("-o,--out", "FILE", exported->out, "The file, such as toolchains.tar.zst");
  exporting.flag("--overwrite", exported->overwrite, "Replace the file if it exists");
  exported->add_to(exporting);
  exported->project.add_fetch_options(exporting);
  exporting.on_run([exported](Context& context) { return export_to(context, *exported); });

  const auto mirrored = std::make_shared<CarryArguments>();
  CommandLine mirroring =
      group.subcommand("mirror", "Save a lock's packages in a folder, for KBUILD_MIRROR");
  mirroring.required("-o,--out", "FOLDER", mirrored->out,
                     "The mirror's folder; it is only added to");
  mirrored->add_to(mirroring);
  mirroring.on_run([mirrored](Context& context) { return mirror(context, *mirrored); });

  const auto path = std::make_shared<std::string>();
  CommandLine importing =
      group.subcommand("import", "Copy an exported file, or an installed SDK, into the store");
  importing.required("PATH", "", *path, "The file, or the folder of CUDA, ROCm or Torch");
  importing.runner_option();
  importing.json_flag();
  importing.on_run([path](Context& context) { return import_from(context, *path); });
}

}  // namespace kbuild
