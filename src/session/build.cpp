#include "session/build.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "audit/lost_code.hpp"
#include "audit/variant_audit.hpp"
#include "generate/card.hpp"
#include "platform/device.hpp"
#include "scale/shards.hpp"
#include "session/source_audit.hpp"
#include "store/write_failure.hpp"
#include "support/thread_pool.hpp"
#include "testing/sanitizer.hpp"
#include "toolchain/fetch.hpp"
#include "tree/output_folder.hpp"
#include "tree/variant_tree.hpp"

namespace kbuild {
namespace {

using Status = VariantOutcome::Status;

// What became of one variant.
struct Product {
  const Job* job = nullptr;         // Its first.
  std::optional<VariantTree> tree;  // If it was built and passed its checks.
  std::optional<std::string> failure;
  Findings findings;
  FileSet temps;
};

std::optional<std::string> first_failure(const Compiled& compiled,
                                         const std::vector<std::size_t>& jobs) {
  const auto failed = std::ranges::find_if(
      jobs, [&](std::size_t job) { return compiled.jobs[job].failure.has_value(); });
  return failed == jobs.end() ? std::nullopt : compiled.jobs[*failed].failure;
}

std::vector<Product> assemble_and_audit(const Host& host, const PlannedBuild& planned,
                                        const Compiled& compiled, const BuildIdentity& identity,
                                        const BuildRequest& request) {
  const Phase phase(host.reporter, "checking the variants");
  const auto variants = jobs_by_variant(planned.jobs);
  std::vector<Product> products(variants.size());
  std::mutex one_probe;  // Each may take all cores and memory.
  ThreadPool pool(request.limits.cores);
  for (std::size_t i = 0; i < products.size(); ++i) {
    products[i] = {.job = &planned.jobs[variants[i].front()],
                   .failure = first_failure(compiled, variants[i])};
    if (!std::ranges::all_of(variants[i],
                             [&](std::size_t job) { return compiled.jobs[job].finished; })) {
      continue;
    }
    pool.add([&, i] {
      Product& product = products[i];
      const Job& job = *product.job;
      for (const std::size_t part : variants[i]) {
        const std::string& module = planned.jobs[part].variant.module;
        add_under(product.temps, job.variant.name + (module.empty() ? "" : "/" + module),
                  compiled.jobs[part].temps);
      }
      product.tree = assemble_variant(planned.project,
                                      finished_jobs(planned, compiled, variants[i]), identity);
      product.findings = audit_variant(request.out_folder() / job.variant.name, product.tree->files,
                                       folders_of(job.toolchain, host.store));
      for (const std::size_t part : variants[i]) {
        const BuildLibrary probe = [&](const FileSet& sources) {
          const std::scoped_lock lock(one_probe);
          return build_probe(host, planned.project, planned.jobs[part], sources, request);
        };
        if (const auto& library = compiled.jobs[part].library) {
          append(product.findings,
                 check_lost_code(planned.project, planned.jobs[part], *library, probe));
        }
      }
      const auto error = std::ranges::find(product.findings, Severity::error, &Finding::severity);
      if (error != product.findings.end()) {
        product.tree.reset();
        product.failure = fmt::format("it failed the check {}: {}", error->check, error->message);
      }
    });
  }
  pool.wait();
  return products;
}

VariantOutcome not_built(const Variant& variant, const std::optional<std::string>& failure,
                         const char* otherwise) {
  return {.name = variant.name,
          .backend = variant.backend,
          .status = failure ? Status::failed : Status::skipped,
          .reason = failure.value_or(otherwise)};
}

// Line tables name files from the project's root, which each tool learns in its own way.
std::string way_to_sources(Backend backend, const fs::path& root) {
  const std::string folder = quote_command({fs::canonical(root)});
  switch (backend) {
    case Backend::cuda:
      return "for Nsight Compute to find the sources: ncu --import-source yes --source-folders " +
             folder;
    case Backend::rocm:
      return fmt::format("for rocprofv3 to find the sources, start it there: cd {}", folder);
    default:
      return fmt::format("for perf and gdb to find the sources, start them there: cd {}", folder);
  }
}

void lead_to_sources(const Host& host, const std::vector<Product>& products, const fs::path& root) {
  Strings notices;
  for (const Product& product : products) {
    if (product.tree && product.job->variant.is_compiled()) {
      append_missing(notices, {way_to_sources(product.job->variant.backend, root)});
    }
  }
  for (const std::string& notice : notices) {
    host.reporter.notice(notice);
  }
}

Error no_variant() {
  return Error("there is no variant to build",
               {.hint = "`kbuild list-variants --all` shows those that can be"});
}

Findings require_sound(const Host& host, Findings findings) {
  report_findings(findings, host.reporter);
  if (has_errors(findings)) {
    throw Error(
        "the sources failed a check, so nothing was built",
        {.hint = "mend them, or switch the check off with [[check.ignore]] in kbuild.toml"});
  }
  return findings;
}

// All of them, or under --keep-going those that are whole.
void publish(const Host& host, const std::vector<Product>& products, const BuildRequest& request,
             const OutputFolder& output, BuildOutcome& outcome) {
  const Phase phase(host.reporter, "writing the variants");
  std::map<std::string, FileSet> folders;
  FileSet beside;
  for (const Product& product : products) {
    const Job& job = *product.job;
    const std::string& name = job.variant.name;
    const std::optional<VariantTree>& tree = product.tree;
    if (!tree || (!outcome.succeeded && !request.keep_going)) {
      outcome.variants.push_back(not_built(job.variant, product.failure, "another variant failed"));
      continue;
    }
    outcome.variants.push_back({.name = name,
                                .backend = job.variant.backend,
                                .status = Status::built,
                                .path = request.out_folder() / name,
                                .ops_id = tree->id,
                                .archs = tree->archs});
    folders.emplace(name, tree->files);
    add_under(beside, "temps", product.temps);
    if (request.project.options.sanitize) {
      beside.merge(sanitizer_files(host.store, job.variant));
    }
  }
  if (!folders.empty()) {
    write_to_output(request.out_folder(), [&] { output.write(folders, beside, host.reporter); });
  }
  if (products.empty()) {
    host.reporter.error(no_variant());
  } else {
    host.reporter.notice(fmt::format(
        "built {} of {}; {} run, {} cached", folders.size(), count_of(products.size(), "variant"),
        count_of(outcome.compiled.compiles_run, "compile"), outcome.compiled.compiles_cached));
  }
}

}  // namespace

BuildOutcome build_variants(const Host& host, OpenProject open, const BuildRequest& request) {
  std::vector<LayerPtr> sanitizers;
  if (request.project.options.sanitize) {
    std::ranges::transform(open.selected.variants, std::back_inserter(sanitizers), sanitizer_for);
  }
  PlannedBuild planned =
      plan_build(host, pin_toolchains(std::move(open), request.project), request.project);
  const OutputFolder output(planned.project, request.out_folder(), request.out.empty());
  for (const Job& job : planned.jobs) {
    output.require_room_for(job.variant.name);
  }
  BuildIdentity identity = identity_of(host, request.project);
  identity.git = request.git.or_else([&] {
    const Phase phase(host.reporter, "comparing the project with its commit");
    return read_git_state(host, planned.project, planned.used);
  });
  fetch_toolchains(host, planned, request.project);
  if (request.project.offline && !std::ranges::all_of(sanitizers, [&](const LayerPtr& layer) {
        return host.store.has_layer(layer->digest);
      })) {
    throw Error("--offline is set, but the store lacks the sanitizer",
                {.hint = "run this once while online"});
  }
  fetch_layers(host, sanitizers, request.project.offline);

  BuildOutcome outcome{.findings = require_sound(host, audit_sources(host, planned))};
  outcome.compiled = request.slurm ? compile_with_slurm(host, planned, request)
                                   : compile_here(host, planned, request);
  for (std::size_t i = 0; i < planned.jobs.size(); ++i) {
    if (const auto& renamed = outcome.compiled.jobs[i].renamed) {
      planned.jobs[i].cmake = *renamed;
    }
  }

  const auto products = assemble_and_audit(host, planned, outcome.compiled, identity, request);
  Findings of_variants;
  for (const Product& product : products) {
    append(of_variants, product.findings);
  }
  report_findings(of_variants, host.reporter);
  append(outcome.findings, of_variants);

  outcome.succeeded = !products.empty() && std::ranges::all_of(products, [](const Product& p) {
    return p.tree.has_value();
  });
  publish(host, products, request, output, outcome);
  if (request.project.options.lineinfo && outcome.succeeded) {
    lead_to_sources(host, products, planned.project.root);
  }
  for (const auto& [name, backend, reason] : planned.selected.skipped) {
    outcome.variants.push_back({.name = name, .backend = backend, .reason = reason});
  }
  return outcome;
}

Project rehearse_build(const Host& host, const ProjectRequest& request) {
  PlannedBuild planned = plan_build(host, request);
  Findings findings = audit_sources(host, planned, SparePython{.offline = true});
  // The host's Python may be older than syntax that the build's own takes.
  const bool lacks_python = folders_of(planned.python, host.store).empty();
  for (Finding& finding : findings) {
    if (lacks_python && finding.check == "python-syntax") {
      finding.severity = Severity::warning;
    }
  }
  require_sound(host, std::move(findings));
  // A spec for Metal alone is sound, though it is another builder's work.
  if (planned.jobs.empty() &&
      std::ranges::any_of(planned.project.spec.backends, is_compiled_backend)) {
    throw no_variant();
  }
  find_extras(planned.project);
  return std::move(planned.project);
}

BuildOutcome build_shard(const Host& host, const BuildRequest& request) {
  PlannedBuild planned = plan_build(host, request.project);
  const auto [index, count] = request.shard.value();
  const CompileNames compiles =
      split_into_shards(estimate_compiles(planned.jobs, request.timings), count)
          .at(index - 1)
          .compiles;
  // Their toolchains need not be fetched.
  const auto is_unused = [&](const Variant& variant) {
    return !std::ranges::contains(compiles, variant.name, &CompileName::variant);
  };
  std::erase_if(planned.selected.variants, is_unused);
  std::erase_if(planned.jobs, [&](const Job& job) { return is_unused(job.variant); });
  fetch_toolchains(host, planned, request.project);

  BuildOutcome outcome{.compiled = compile_here(host, planned, request, {.only = compiles}),
                       .assigned = compiles.size()};
  for (const auto& jobs : jobs_by_variant(planned.jobs)) {
    outcome.variants.push_back(not_built(planned.jobs[jobs.front()].variant,
                                         first_failure(outcome.compiled, jobs),
                                         "a shard only compiles"));
  }
  const bool has_sent_all = outcome.compiled.remote.value().failed_uploads == 0;
  if (!has_sent_all) {
    host.reporter.warning(
        "not all of this shard's results are in the remote cache; the build that assembles will "
        "compile the rest");
  }
  outcome.shard_report = {.has_compiled = !std::ranges::contains(outcome.variants, Status::failed,
                                                                 &VariantOutcome::status),
                          .has_sent_all = has_sent_all,
                          .compiles_run = outcome.compiled.compiles_run};
  outcome.succeeded =
      has_sent_all && std::ranges::all_of(outcome.compiled.jobs, &JobResult::finished);
  return outcome;
}

}  // namespace kbuild
