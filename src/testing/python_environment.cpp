#include "testing/python_environment.hpp"

#include <fmt/format.h>

#include "support/certificates.hpp"
#include "support/json.hpp"
#include "support/netrc.hpp"
#include "support/resources.hpp"
#include "testing/emulation.hpp"
#include "testing/torch_facts.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {
namespace {

std::string run_or_throw(const Host& host, const Strings& argv, const std::string& what,
                         const std::string& hint, Environment environment = {}) {
  environment.merge(with_host_certificates(host.environment));
  const ProcessResult result =
      run_with_named_logins({.argv = argv, .environment = environment}, host.stop);
  if (!result.succeeded()) {
    throw Error(what, {.detail = result.output, .hint = hint});
  }
  return result.output;
}

Release torch_release(const Variant& variant, const Catalog& catalog) {
  if (built_against(variant.framework) == Framework::torch) {
    return variant.target.release;
  }
  return *std::ranges::max_element(catalog.releases, {}, [](const Release& candidate) {
    return std::pair(candidate.framework == Framework::torch, candidate.version);
  });
}

bool has_its_gpu(const Variant& variant) {
  return variant.is_compiled() && variant.backend != Backend::cpu &&
         variant.backend == local_backend() && !variant.target.is_cross();
}

// PyPI has one flavour of each release. It serves the CPU too, and any variant that lacks its GPU.
const Compute& torch_flavour(const Variant& variant, const Catalog& catalog) {
  const Release release = torch_release(variant, catalog);
  if (!has_its_gpu(variant)) {
    return catalog.computes.at(release.wheels.front());
  }
  const Compute& own = variant.target.compute;
  return release.loaded_by.contains(own.name) ? catalog.computes.at(release.loaded_by.at(own.name))
                                              : own;
}

// The folder on PyTorch's index, which also ends the wheels' versions. Nothing for PyPI's flavour.
std::optional<std::string> own_index_of(const Variant& variant, const Catalog& catalog) {
  const Compute& compute = torch_flavour(variant, catalog);
  if (compute.name == torch_release(variant, catalog).wheels.front()) {
    return std::nullopt;
  }
  return device_of(compute.backend)->torch_index(compute.version);
}

std::string index_option(const std::string& flavour) {
  return "--extra-index-url=https://download.pytorch.org/whl/" + flavour;
}

Strings torch_requirement(const Variant& variant, const Catalog& catalog) {
  Strings arguments{fmt::format("torch=={}.*", torch_release(variant, catalog).version.text())};
  if (const auto flavour = own_index_of(variant, catalog)) {
    arguments.push_back(index_option(*flavour));
  }
  return arguments;
}

// Given only a release, pip takes PyPI's flavour if that has a later patch, or if it cannot install
// the wanted one. It has no pattern for a flavour, so this finds the whole version.
std::string exact_torch(const Host& host, const fs::path& python, const Version& release,
                        const std::string& flavour) {
  const std::string what =
      fmt::format("cannot find Torch {} for {} with pip", release.text(), flavour);
  const std::string hint =
      "check that download.pytorch.org can be reached, or install that Torch yourself and pass "
      "--for-python";
  const std::string listing =
      run_or_throw(host,
                   {python, "-I", "-m", "pip", "index", "versions", "torch", "--no-input",
                    "--no-cache-dir", "--disable-pip-version-check", index_option(flavour)},
                   what, hint);
  // pip lists the newest first.
  for (const std::string& version : split(listing, ", \n")) {
    const auto parts = match(version, R"(([0-9]+\.[0-9]+)[0-9.]*\+(.*))");
    if (parts && parts->front() == release.text() &&
        (parts->back() + ".").starts_with(flavour + ".")) {
      return "torch==" + version;
    }
  }
  throw Error(what, {.detail = listing, .hint = hint});
}

std::string describe_torch(const Runtime& runtime) {
  const DeviceTraits* device = device_of(runtime.backend);
  return fmt::format(
      "Torch {} for {}", runtime.torch.text(),
      device == nullptr ? "the CPU" : fmt::format("{} {}", device->title, runtime.sdk.text()));
}

Strings requirements_of(const Project& project, Backend backend) {
  Strings names = project.spec.depends.python;
  if (project.spec.backend_depends.contains(backend)) {
    append(names, project.spec.backend_depends.at(backend).python);
  }
  if (project.spec.framework == Framework::tvm_ffi) {
    append_missing(names, {"tvm-ffi"});
  }
  std::ranges::replace(names, "tvm-ffi", "apache-tvm-ffi");
  std::ranges::replace(names, "onednn", "onednn-devel");
  std::ranges::copy_if(
      project.spec.extension.project.dependencies, std::back_inserter(names),
      [](const std::string& name) { return !match(name, "torch([^-_.A-Za-z0-9].*)?"); });
  append(names, project.settings.test_depends);
  return names;
}

}  // namespace

Runtime inspect_python(const Host& host, const fs::path& python) {
  const std::string what = fmt::format("cannot learn which Torch {} has", python.string());
  const std::string hint = "install Torch there, or activate the environment that has it";
  const Strings lines = split(
      run_or_throw(host, {python, "-c", std::string(resource("python/kbuild/_torch_facts.py"))},
                   what, hint),
      "\n");
  // Warnings may come before the answer.
  const auto runtime = runtime_in(Json::parse(lines.empty() ? "" : lines.back(), nullptr, false));
  if (!runtime) {
    throw Error(what, {.detail = join(lines, "\n"), .hint = hint});
  }
  return *runtime;
}

Runtime installable_runtime(const Variant& variant, const Catalog& catalog) {
  const Compute& flavour = torch_flavour(variant, catalog);
  return {.torch = torch_release(variant, catalog).version,
          .backend = flavour.backend,
          .sdk = flavour.version,
          .python = variant.target.python.value_or(usual_python()),
          .machine = variant.target.machine};
}

fs::path test_environment(const Host& host, const Project& project, const Variant& variant,
                          const Catalog& catalog, bool offline) {
  Strings requirements = torch_requirement(variant, catalog);
  append(requirements, {"kernels", "numpy", "pytest"});
  append_missing(requirements, requirements_of(project, variant.backend));
  // It runs outside the sandbox, so it comes from the catalog's pins and never from a project's.
  const Version version = variant.target.python.value_or(usual_python());
  const LayerPtr base =
      LayerResolver().resolve(version == usual_python() ? "base" : "interpreter-" + version.text());
  std::optional<Emulation> emulation;
  std::vector layers{base};
  if (variant.target.is_cross()) {
    append(layers, emulation.emplace(*variant.target.machine, version).layers());
  }
  KeyHasher key("test environment 1");
  for (const LayerPtr& layer : layers) {
    key.add("python", layer->digest);
  }
  const Digest digest = key.add_all("requirement", requirements).finish();
  const fs::path folder = host.store.root() / "environments" / digest.hex().substr(0, 32);
  fs::path python = folder / "bin/python";

  const FileLock lock = host.store.lock_layer(digest, [&] { throw_if_stopped(host.stop); });
  fetch_layers(host, layers, offline);
  for (const LayerPtr& layer : layers) {
    host.store.check_layer(layer->digest);
  }
  // The file "complete" names the flavour that was found there, if the variant needs one.
  const std::string wanted =
      has_its_gpu(variant) ? describe_torch(installable_runtime(variant, catalog)) : "";
  if (host.store.use_folder(folder) && fs::exists(folder / "complete")) {
    if (wanted.empty() || read_file(folder / "complete") == wanted) {
      return python;
    }
    if (describe_torch(inspect_python(host, python)) == wanted) {
      write_file_atomically(folder / "complete", wanted);
      return python;
    }
  }
  if (offline) {
    throw Error("--offline is set, but the test environment is not installed",
                {.hint = "run this once while online, or use --current-env"});
  }
  host.reporter.expect(1);
  Activity activity(host.reporter, "install " + join(requirements, " "));
  fs::create_directories(folder);
  host.store.use_folder(folder);
  std::ranges::for_each(folder_entries(folder), remove_tree);
  const std::string what = "cannot install the test environment";
  const std::string hint = "check test.depends in kbuild.toml, or use your own with --current-env";
  // pip puts gigabytes of wheels into TMPDIR.
  const TempDir downloads = host.store.scratch();
  const Environment roomy{{"TMPDIR", downloads.path()}};
  run_or_throw(
      host, {host.store.layer_root(base->digest) / "bin/python", "-I", "-B", "-m", "venv", folder},
      what, hint, roomy);
  Strings install{python, "-I"};
  append(install, emulation ? emulation->pip_install(folder) : Strings{"-m", "pip", "install"});
  append(install, {"--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check",
                   "--only-binary=:all:"});
  append(install, requirements);
  if (const auto flavour = own_index_of(variant, catalog)) {
    // From ROCm 7.14 on, Torch requires the package "rocm", which has no wheel.
    append(install, variant.backend == Backend::rocm ? Strings{"--no-binary=rocm"} : Strings{});
    install.push_back(exact_torch(host, python, torch_release(variant, catalog).version, *flavour));
  }
  run_or_throw(host, install, what, hint, roomy);
  if (const std::string found = wanted.empty() ? "" : describe_torch(inspect_python(host, python));
      found != wanted) {
    throw Error(fmt::format("pip installed {}, but {} needs {}", found, variant.name, wanted),
                {.hint = "check the indexes in `pip config list` and in PIP_* variables, or "
                         "install that Torch yourself and pass --for-python"});
  }
  if (emulation) {
    emulation->take_over(folder, host.store);
  }
  write_file(folder / "complete", wanted);
  activity.finish(Outcome::done);
  return python;
}

}  // namespace kbuild
