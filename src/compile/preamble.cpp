#include <fmt/format.h>

#include <algorithm>

#include "backend/step_list.hpp"
#include "compile/speedups.hpp"
#include "generate/framework.hpp"
#include "lean/lasting_state.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

// A precompiled header costs more than one compile and saves about half of each later one.
constexpr std::size_t compiles_before_precompiling = 2;
// Memory tells heavy headers from light ones, and unlike time it does not vary with the load.
constexpr std::uint64_t heavy_peak = 250'000'000;

constexpr const char* header_folder = "/kbuild/precompiled";
constexpr const char* header = "preamble.h";
constexpr const char* precompiled = "preamble.h.gch";
constexpr const char* preprocessed = "preamble.ii";
constexpr const char* assembly = "rest.s";

std::string id_header() { return generated_folder() + "/ops_id.h"; }

std::string source_text(const Compile& compile) {
  return compile.whole_call().inputs.front()->find(compile.command().source)->read();
}

// Whether a flag is known to mean the same to both halves, and to leave no record of them.
bool suits_both_halves(const std::string& flag) {
  // The first half would end before the code that uses its macros.
  if (flag.ends_with("unused-macros") && !flag.starts_with("-Wno-")) {
    return false;
  }
  return match(flag,
               "[^-@].*|-[cowx]|-[DUIOm].*|-W[^,]*|-std=.*|-pthread|-pedantic.*|"
               "-i(system|quote|dirafter).*|"
               "-f(no-)?(PIC|pic|PIE|pie|gnu-unique|openmp|openmp-simd|permissive|exceptions|rtti|"
               "visibility.*|.*math.*|fp-contract=.*|signed-.*|unsigned-char|wrapv|strict-.*|"
               "omit-frame-pointer|stack-protector.*|unroll.*|tree-.*|inline.*|plt|diagnostics.*|"
               "(function|data)-sections|template-depth.*|constexpr.*|abi-version=.*)")
      .has_value();
}

void require_savable_state(const Preprocessed& preamble) {
  if (const auto directive = lasting_directive(preamble)) {
    throw Unprovable(fmt::format("one would forget '{}'", *directive));
  }
  if (const auto macro = removed_initial_macro(preamble)) {
    throw Unprovable(fmt::format("one would forget '#undef {}'", *macro));
  }
  if (const auto attribute = unsavable_attribute(preamble)) {
    throw Unprovable("one may not keep the attribute " + *attribute);
  }
}

// Compiles a source in two halves: its preamble to a precompiled header, and the rest after that.
//
// Why that gives the same object:
// - Both halves have the source's path and lines, so the preprocessor meets the same directives in
//   the same order. GCC saves its macros, its counter and the files that it has seen.
// - GCC saves the declarations as they are, and generates code only at the end of the second half.
// - It does not save what pragmas and `optimize` attributes have set, and it defines the command
//   line's and its own macros again. So the preamble is preprocessed too, and must have no such
//   attribute, leave those macros defined, and end with no pragma in force but those on warnings.
// - Only the source's own text differs. A half that is included again stops with an error, and the
//   assembler, which can read files too, runs apart with the real ones.
class PreambleCompile final : public CompileMethod {
 public:
  explicit PreambleCompile(Compile& compile)
      : compile_(compile),
        text_(source_text(compile)),
        preamble_(text_.substr(0, preamble_length(text_))),
        id_macro_(rules_for(compile.job().variant.framework).id_macro()),
        argv_(compile.whole_call().argv) {
    const Strings id_flags{"-include", id_header()};
    const auto found = std::ranges::search(argv_, id_flags);
    uses_id_ = !found.empty();
    argv_.erase(found.begin(), found.end());
  }

  void add_nodes() override {
    graph().fall_back<Unprovable>(
        [this] { check_preamble(); },
        [this](const Unprovable& reason) {
          compile_.explain(std::string("it has no precompiled header, because ") + reason.what());
          compile_.run_whole();
        });
  }

 private:
  Graph& graph() const { return compile_.scope().graph; }

  void check_preamble() {
    for (const std::string& flag : argv_) {
      if (!suits_both_halves(flag) || (uses_id_ && flag.contains(id_macro_))) {
        throw Unprovable("of the option " + flag);
      }
    }
    attempt(first_half("preprocess", {"-E", "-dD"}, preprocessed),
            "its includes do not preprocess alone", [this](const ActionResult& result) {
              const auto check = [listing = result.outputs.at(preprocessed)] {
                const std::string text = listing.read();
                const Preprocessed preamble(text);
                require_savable_state(preamble);
                return silenced_warnings(preamble);
              };
              graph().compute(
                  check,
                  [this](Strings silenced) {
                    silenced_ = std::move(silenced);
                    compile_halves();
                  },
                  heavy_peak);
            });
  }

  void compile_halves() {
    constexpr const char* failure = "the rest does not compile after one";
    attempt(first_half("precompile", {"-c"}, precompiled), "its includes do not compile alone",
            [this](const ActionResult& first) {
              attempt(second_half(first.outputs.at(precompiled)), failure,
                      [this, first](const ActionResult& second) {
                        require_no_silenced_warning(second.printed);
                        attempt(assemble(second.outputs.at(assembly)), failure,
                                [this, printed = first.printed +
                                                 second.printed](const ActionResult& last) {
                                  compile_.print(printed + last.printed);
                                  compile_.note(Speedup::precompiled);
                                  compile_.finish_steps(last.outputs);
                                });
                      });
            });
  }

  // GCC does not save what `#pragma GCC diagnostic` has set.
  void require_no_silenced_warning(const std::string& printed) const {
    for (const std::string& warning : silenced_) {
      if (printed.contains(warning)) {
        throw Unprovable("one would forget a pragma against " + warning);
      }
    }
  }

  void attempt(Action action, const char* failure, Continuation then) {
    compile_.attempt(std::move(action),
                     [failure, then = std::move(then)](const ActionResult& result) {
                       if (!result.succeeded()) {
                         throw Unprovable(failure);
                       }
                       then(result);
                     });
  }

  Action with_source(Action action, const std::string& half) const {
    const InputFolder& sources = *compile_.whole_call().inputs.front();
    FileSet files = sources.files();
    files.insert_or_assign(compile_.command().source,
                           Blob(half + "\n\n#if __INCLUDE_LEVEL__\n#error\n#endif\n"));
    FileSelection selection = select_all(std::move(files));
    selection.folders = sources.selection().folders;
    action.inputs.front() = std::make_shared<InputFolder>(sources.inside(), std::move(selection));
    return action;
  }

  Action first_half(const std::string& name, Strings mode, const std::string& output) const {
    append(mode, {"-x", "c++-header"});
    Action action = compile_.step(name, with_mode(argv_, mode, output), {output});
    action.caching =
        Caching::local;  // It takes hundreds of megabytes, and only edits gain from it.
    return with_source(action, preamble_);
  }

  Action second_half(const Blob& binary) {
    Action action = compile_.step("host", with_mode(argv_, {"-S"}, assembly), {assembly});
    append(action.argv, {"-include", fmt::format("{}/{}", header_folder, header)});
    if (uses_id_) {
      // As a flag, it makes GCC refuse the precompiled header if anything in that spells the macro.
      action.argv.push_back(fmt::format("-D{}={}", id_macro_, compile_.job().cmake.ops_id));
      compile_.note_read(id_header());
    }
    action.inputs.push_back(std::make_shared<InputFolder>(
        header_folder, FileSet{{precompiled, binary}, {header, Blob("#error refused\n")}}));
    action.caching = Caching::never;
    const auto lines = static_cast<std::size_t>(std::ranges::count(preamble_, '\n'));
    return with_source(action, std::string(lines, '\n') + text_.substr(preamble_.size()));
  }

  Action assemble(const Blob& code) const {
    const Strings& object = compile_.whole_call().outputs;
    Action action = compile_.step(
        "assemble", with_mode(argv_, {"-x", "assembler", "-c"}, object.front()), object);
    action.argv.back() = in_tmp(assembly);
    action.tmp_files.emplace(assembly, code);
    return action;
  }

  Compile& compile_;
  std::string text_;
  std::string preamble_;
  std::string id_macro_;
  Strings argv_;
  Strings silenced_;
  bool uses_id_ = false;
};

// The compiles in a row, up to the last, whose preamble and headers were as they are now.
std::size_t compiles_with(const std::string& preamble, const Compile& compile) {
  if (!compile.previous() || compile.previous()->preamble != preamble) {
    return 0;
  }
  Strings changes = compile.previous()->changes(compile.whole_call());
  std::erase(changes, id_header());
  std::erase(changes,
             compile.whole_call().inputs.front()->inside() + "/" + compile.command().source);
  return changes.empty() ? compile.previous()->same_preamble : 0;
}

}  // namespace

std::size_t preamble_length(std::string_view text) {
  // The halves must keep their line numbers, so it ends before any line that is hard to count.
  if (const std::size_t irregular = find_irregular_line_end(text); irregular < text.size()) {
    text = text.substr(0, irregular + 1);
  }
  std::size_t length = 0;
  std::size_t offset = 0;
  int depth = 0;
  bool has_include = false;
  for (const auto& [start, end, keyword, operand] : directives_in(text)) {
    if (!cxx_tokens(text.substr(offset, start - offset)).empty() || text[end - 1] != '\n' ||
        !match(keyword, "include|if|ifdef|ifndef|elif|else|endif|define|undef")) {
      break;
    }
    offset = end;
    depth += static_cast<int>(keyword.starts_with("if")) - static_cast<int>(keyword == "endif");
    has_include |= keyword == "include";
    if (depth == 0 && std::exchange(has_include, false)) {
      length = offset;
    }
  }
  return length;
}

void note_preamble(Compile& compile) {
  CompileHistory& history = compile.history();
  const std::string text = source_text(compile);
  history.preamble = Digest::of(text.substr(0, preamble_length(text))).hex();
  history.same_preamble = compiles_with(history.preamble, compile) + 1;
}

std::unique_ptr<CompileMethod> with_precompiled_header(Compile& compile) {
  const CompileHistory& history = compile.history();
  const auto peak = history.cost.peaks.find(compile.whole_call().step);
  const bool pays = history.same_preamble > compiles_before_precompiling &&
                    peak != history.cost.peaks.end() && peak->second >= heavy_peak &&
                    compile.scope().options.reads_cache &&
                    preamble_length(source_text(compile)) > 0;
  return pays ? std::make_unique<PreambleCompile>(compile) : nullptr;
}

}  // namespace kbuild
