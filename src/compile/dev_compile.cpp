#include <fmt/format.h>

#include "backend/warnings.hpp"
#include "compile/dev_texts.hpp"
#include "compile/diagnostics.hpp"
#include "compile/speedups.hpp"
#include "lean/line_marker.hpp"

namespace kbuild {
namespace {

// The host's chain is the longest. After an edit, though, an error shows soonest in a device pass.
constexpr int edited_device_rank = 4;
constexpr int host_rank = 3;
constexpr int device_rank = 2;
constexpr int upkeep_rank = 1;

bool holds_what_is_registered(const DeviceCode& code, const PassBase& base) {
  return std::ranges::is_permutation(base.registered_kernels, code.kernels) &&
         std::ranges::is_permutation(base.registered_variables, code.variables);
}

// A GPU source in a --dev build. Its object is a host object with a fat binary put in afterwards.
//
// Each device pass takes the first of these that is known to give the release build's code:
// - a device unit, if its host code is what it was when a unit last gave the same code as the next;
// - lean headers;
// - the source.
// The last host object stays if each pass has the same outline, and the images hold what that
// object registers. No error on shortened text is final: the source itself must fail too.
class DevCompile final : public CompileMethod {
 public:
  explicit DevCompile(Compile& compile)
      : compile_(compile),
        graph_(compile.graph()),
        steps_(rules_for(compile.job().variant.backend).dev_steps(compile)),
        texts_(compile, *steps_) {}

  void add_nodes() override {
    const auto give_up = [this](const Error& reason) { obstacle_ = reason.what(); };
    const NodeId tried = graph_.fall_back<NotUnderstood>(
        [this, give_up] {
          graph_.fall_back<Unprovable>([this] { steps_->list([this] { find_base(); }); }, give_up);
        },
        give_up);
    graph_.after({tried}, [this] {
      if (!obstacle_.empty()) {
        compile_.explain("it is compiled as for a release, because " + obstacle_);
        release_ = in_driver_steps(compile_);
        release_->add_nodes();
      }
    });
  }

 private:
  DevPass& pass(std::size_t index) { return texts_.passes()[index]; }
  DevPass& host() { return texts_.passes().back(); }

  Action base_entry() const {
    Action entry = compile_.step("dev-base", compile_.whole_call().argv, {});
    entry.speedups = compile_.whole_call().speedups;
    return entry;
  }

  void find_base() {
    if (const auto flag = flag_against_pruning(steps_->device_command())) {
      throw Unprovable("of the option " + *flag);
    }
    graph_.add(
        {.work = Work::find, .action = base_entry(), .then = [this](const ActionResult& found) {
           const auto base =
               found.cached ? std::optional(DevBase::from_files(found.outputs)) : std::nullopt;
           host_object_ = base.value_or(DevBase{}).host_object;
           texts_.find(base, [this] { add_passes(); });
         }});
  }

  void add_passes() {
    if (!std::ranges::all_of(texts_.passes(),
                             [](const DevPass& one) { return one.outline != nullptr; })) {
      show_syntax_error();
      return;
    }
    if (!pass(0).base.pruned.contains(Purpose::device_pass)) {
      with_pruned(pass(0), Purpose::device_pass, [this](const LeanSourcePtr&) { add_passes(); });
      return;
    }
    code_.resize(steps_->device_passes());
    Nodes device;
    const int rank = graph_.priority().is_for_edit() ? edited_device_rank : device_rank;
    for (std::size_t i = 0; i < code_.size(); ++i) {
      device.push_back(compile_.ranked(rank, {}, [this, i] { device_pass(i); }));
    }
    Nodes ends{compile_.ranked(host_rank, device, [this] { pack(); })};
    if (has_same_outlines()) {
      ends.push_back(compile_.ranked(host_rank, device, [this] { keep_host_if_it_fits(); }));
    } else {
      if (!host().base.outline.empty()) {
        compile_.explain("its host code is compiled again, because the edit may reach it");
      }
      ends.push_back(compile_.ranked(host_rank, {}, [this, device] { host_pass(device); }));
    }
    for (std::size_t i = 0; i < code_.size(); ++i) {
      if (!has_same_outlines()) {
        ends.push_back(compile_.ranked(upkeep_rank, {device[i]}, [this, i] { renew_unit(i); }));
      }
    }
    compile_.ranked(host_rank, ends, [this] { join_passes(); });
  }

  bool has_same_outlines() {
    return std::ranges::all_of(texts_.passes(), &DevPass::has_same_outline);
  }

  // Such text cannot be pruned, but the compiler can say what is wrong with it.
  void show_syntax_error() {
    constexpr const char* reason = "its brackets do not match";
    const DevPass& first = pass(0);
    const auto imports = first.base.pruned.find(Purpose::device_pass);
    if (imports == first.base.pruned.end()) {
      throw Unprovable(reason);
    }
    const Blob text(compacted(spliced(imports_of(imports->second.text.read()), first.text->own)));
    compile_.attempt(steps_->compile_text(0, text), [this, reason](const ActionResult& result) {
      compile_.require_shortened_success(result, reason);
      throw Unprovable(reason);
    });
  }

  void pack() {
    compile_.doubt_if(
        compile_.has_noted(Speedup::lean) || compile_.has_noted(Speedup::device_unit),
        [this] { steps_->pack(code_, [this](const Blob& packed) { fat_binary_ = packed; }); },
        [this] {
          compile_.note(Speedup::lean_fallback);
          throw Unprovable("the code from its shortened text does not assemble");
        });
  }

  void with_pruned(DevPass& one, Purpose purpose, std::function<void(const LeanSourcePtr&)> then) {
    const auto work = [one, purpose, device = pass(0).base.pruned, table = tries_line_table_] {
      return purpose == Purpose::host_pass
                 ? prune(one, one.outline->marked(table), purpose,
                         registered_words(device.at(Purpose::device_pass).text.read()))
                 : prune(one, one.text->own, purpose, {});
    };
    graph_.compute(
        work,
        [this, &one, purpose, then = std::move(then)](const PrunedPass& pruned) {
          if (pruned.imports) {
            one.base.pruned[purpose] = *pruned.imports;
            has_news_ = true;
          }
          then(pruned.lean);
        },
        one.base.imports.size() * pruning_overhead);
  }

  void device_pass(std::size_t index) {
    if (!pass(index).base.has_unit || !has_same_outlines()) {
      lean_or_real_pass(index);
      return;
    }
    graph_.fall_back<Unprovable>(
        [this, index] { pruned_pass(index, Purpose::device_unit); },
        [this, index](const Unprovable& reason) {
          compile_.explain(std::string("it is no device unit, because ") + reason.what());
          lean_or_real_pass(index);
        });
  }

  void lean_or_real_pass(std::size_t index) {
    graph_.fall_back<Unprovable>(
        [this, index] { pruned_pass(index, Purpose::device_pass); },
        [this, index](const Unprovable& reason) {
          compile_.note(Speedup::lean_fallback);
          compile_.explain(std::string("it falls back from the lean headers, because ") +
                           reason.what());
          steps_->compile_source(index, [this, index](const FileSet& outputs) {
            graph_.compute([this, outputs] { return steps_->read_code(outputs); },
                           [this, index](DeviceCode code) { code_[index] = std::move(code); });
          });
        });
  }

  void pruned_pass(std::size_t index, Purpose purpose) {
    with_pruned(pass(index), purpose, [this, index, purpose](const LeanSourcePtr& lean) {
      steps_->require_same_as_source(lean->facts);
      compile_.attempt(steps_->compile_text(index, lean->text), [=,
                                                                 this](const ActionResult& result) {
        compile_.require_shortened_success(result, "a device pass does not compile with them");
        require_trusted_warnings(result.printed);
        take_warnings(pass(index).base, result.printed, purpose);
        graph_.compute(
            [=, this] {
              DeviceCode code = steps_->read_code(files_under(result.outputs, "/tmp"));
              steps_->require_real(code, lean->facts);
              return code;
            },
            [=, this](DeviceCode code) {
              // Host code can be all that keeps a variable in the image, as Clang's inline ones.
              if (purpose == Purpose::device_unit &&
                  !holds_what_is_registered(code, pass(index).base)) {
                throw Unprovable("it has other kernels or variables than the host code registers");
              }
              compile_.print(result.printed);
              compile_.note(purpose == Purpose::device_unit ? Speedup::device_unit : Speedup::lean);
              code_[index] = std::move(code);
            });
      });
    });
  }

  // A unit may warn of what it lacks, such as the body of a host function.
  void take_warnings(PassBase& base, const std::string& printed, Purpose purpose) {
    const Strings warnings = warnings_without_numbers(printed);
    if (std::ranges::all_of(warnings,
                            [&](const auto& one) { return contains(base.warnings, one); })) {
      return;
    }
    if (purpose == Purpose::device_unit) {
      throw Unprovable("it has a new warning");
    }
    base.warnings = warnings;
    has_news_ = true;
  }

  // Finds out whether a device unit gives the code that this pass has just made.
  void renew_unit(std::size_t index) {
    if (!pass(index).base.pruned.contains(Purpose::device_pass)) {
      throw Unprovable("its text cannot be pruned");
    }
    has_news_ = true;
    graph_.compute(
        [outline = pass(index).outline] { return outline->digest({}).hex(); },
        [this, index](std::string digest) {
          PassBase& base = pass(index).base;
          base.outline = std::move(digest);
          base.kernels = code_[index].kernels;
          base.has_unit = false;
          graph_.fall_back<Unprovable>(
              [this, index] { try_unit(index); },
              [this](const Unprovable& reason) {
                compile_.explain(
                    std::string("its next device pass reads the host code too, because ") +
                    reason.what());
              });
        });
  }

  void try_unit(std::size_t index) {
    if (!texts_.obstacle().empty()) {
      return;
    }
    with_pruned(pass(index), Purpose::device_unit, [this, index](const LeanSourcePtr& unit) {
      steps_->require_same_as_source(unit->facts);
      steps_->require_real(code_[index], unit->facts);
      const auto& pruned = pass(index).base.pruned;
      // Sizes stand for times. The test costs a second pass, and saves only the parsing.
      if (pruned.at(Purpose::device_unit).text.size() + (code_[index].code.size() / 3) >
          pruned.at(Purpose::device_pass).text.size()) {
        throw Unprovable("that takes little of its time");
      }
      compile_.attempt(steps_->compile_text(index, unit->text),
                       [=, this](const ActionResult& result) {
                         if (!result.succeeded()) {
                           throw Unprovable("its kernels cannot be instantiated without that");
                         }
                         if (steps_->read_code(files_under(result.outputs, "/tmp")).code.digest() !=
                             code_[index].code.digest()) {
                           throw Unprovable("its device code differs without that");
                         }
                         pass(index).base.has_unit = true;
                       });
    });
  }

  void keep_host_if_it_fits() {
    for (std::size_t i = 0; i < code_.size(); ++i) {
      if (!holds_what_is_registered(code_[i], pass(i).base)) {
        compile_.explain(
            "its host code is compiled again, because it registers other kernels or variables");
        host_pass({});
        return;
      }
    }
    compile_.note(Speedup::host_reused);
    compile_.explain("it keeps its host code, since only device code has changed");
  }

  void host_pass(const Nodes& device) {
    with_pruned(host(), Purpose::host_pass, [this, device](const LeanSourcePtr& lean) {
      steps_->compile_host(
          {.lean = lean, .device_done = device, .passes = &code_},
          [this, device, lean](const ActionResult& result) {
            // A warning about an entry would be one that the source does not deserve.
            const bool may_be_table = !result.succeeded() ||
                                      result.printed.contains(line_entry_prefix) ||
                                      doubtful_warning(result.printed);
            if (may_be_table && tries_line_table_ && !host().outline->line_table().empty()) {
              tries_line_table_ = false;
              host_pass(device);
            } else {
              take_host_object(result, lean);
            }
          });
    });
  }

  void take_host_object(const ActionResult& result, const LeanSourcePtr& lean) {
    compile_.require_shortened_success(result, "its host code does not compile with lean headers");
    compile_.print(result.printed);
    compile_.note(Speedup::host_pruned);
    host_object_ = result.outputs.begin()->second;
    has_news_ = true;
    const auto learn = [this, lean, one = host(), object = host_object_] {
      PassBase base = one.base;
      base.facts =
          one.outline->learn(lean->text.read(), object.read(), steps_->treatment_in(object));
      base.outline = one.outline->digest(base.facts).hex();
      return base;
    };
    graph_.compute(learn, [this](PassBase base) { host().base = std::move(base); });
  }

  void join_passes() {
    if (compile_.has_noted(Speedup::host_reused)) {
      put_in_fat_binary();
      return;
    }
    for (std::size_t i = 0; i < code_.size(); ++i) {
      pass(i).base.registered_kernels = code_[i].kernels;
      pass(i).base.registered_variables = code_[i].variables;
    }
    graph_.compute([this] { return steps_->disagreement(host_object_); },
                   [this](const std::optional<std::string>& reason) {
                     if (reason) {
                       throw Unprovable(*reason);
                     }
                     put_in_fat_binary();
                   });
  }

  void put_in_fat_binary() {
    const Strings& object = compile_.whole_call().outputs;
    Action action = compile_.step("embed",
                                  {fmt::format("{}/gcc/bin/{}-objcopy", toolchain_root,
                                               compile_.job().variant.target.machine->triple)},
                                  object);
    action.inputs.clear();
    action.tmp_files = {{"host.o", host_object_}};
    const FileSet sections{{steps_->fat_binary_section(), fat_binary_},
                           {std::string(line_section), Blob(host().outline->line_table())}};
    for (const auto& [name, bytes] : sections) {
      // A source without device code, or without line numbers, may have no such section.
      if (!ElfFile(host_object_).section(name).empty()) {
        action.argv.push_back(fmt::format("--update-section={}={}", name, in_tmp(name)));
        action.tmp_files.emplace(name, bytes);
      }
    }
    append(action.argv, {in_tmp("host.o"), object.front()});
    compile_.attempt(action, [this](const ActionResult& result) {
      compile_.accept(result);
      save_base();
      compile_.note(Speedup::split);
      compile_.finish_steps(result.outputs);
    });
  }

  void save_base() {
    if (!texts_.obstacle().empty()) {
      compile_.explain("its next compile reads the toolchain's headers too, because " +
                       texts_.obstacle());
      return;
    }
    if (!has_news_) {
      return;
    }
    DevBase base{.host_object = host_object_, .frozen = texts_.frozen_files()};
    for (const DevPass& one : texts_.passes()) {
      base.passes.push_back(one.base);
    }
    const auto keep = [base, &cache = compile_.scope().host.cache] {
      FileSet files = base.to_files();
      for (auto& [name, blob] : files) {
        blob = blob.file().empty() ? cache.keep_bytes(blob.read()) : blob;
      }
      return files;
    };
    graph_.compute(keep, [this](FileSet files) {
      graph_.add(
          {.work = Work::record, .action = base_entry(), .result = {.outputs = std::move(files)}});
    });
  }

  Compile& compile_;
  Graph& graph_;
  std::unique_ptr<DevSteps> steps_;
  DevTexts texts_;
  std::unique_ptr<CompileMethod> release_;
  std::string obstacle_;
  std::vector<DeviceCode> code_;
  Blob host_object_ = Blob("");
  Blob fat_binary_ = Blob("");
  bool tries_line_table_ = true;
  bool has_news_ = false;  // The base in the cache lacks something.
};

}  // namespace

std::unique_ptr<CompileMethod> for_development(Compile& compile) {
  return std::make_unique<DevCompile>(compile);
}

}  // namespace kbuild
