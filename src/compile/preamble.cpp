#include <fmt/format.h>

#include <algorithm>

#include "backend/step_list.hpp"
#include "compile/speedups.hpp"
#include "generate/framework.hpp"
#include "lean/lasting_state.hpp"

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

// The line without its comments, but for one that is still open.
std::string without_comments(std::string line) {
  while (true) {
    const std::size_t start = std::min(line.find("/*"), line.find("//"));
    if (start == std::string::npos || line[start + 1] == '/') {
      return line.substr(0, start);
    }
    const std::size_t end = line.find("*/", start + 2);
    if (end == std::string::npos) {
      return line;
    }
    line.replace(start, end + 2 - start, " ");
  }
}

// Whether a flag is known to mean the same to both halves, and to leave no record of them.
bool suits_both_halves(const std::string& flag) {
  return match(flag,
               "[^-@].*|-[cowx]|-[DUIOm].*|-W[^,]*|-std=.*|-pthread|-pedantic.*|"
               "-i(system|quote|dirafter).*|"
               "-f(no-)?(PIC|pic|PIE|pie|gnu-unique|openmp|openmp-simd|permissive|exceptions|rtti|"
               "visibility.*|.*math.*|fp-contract=.*|signed-.*|unsigned-char|wrapv|strict-aliasing|"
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
  if (has_optimize_attribute(preamble)) {
    throw Unprovable("one would forget what an optimize attribute leaves set");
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
class PreambleCompile {
 public:
  explicit PreambleCompile(Compile& compile)
      : compile_(compile),
        source_(compile.setting().command.source),
        sources_(compile.whole().inputs.front()),
        text_(sources_->files().at(source_).read()),
        preamble_(text_.substr(0, preamble_length(text_))),
        id_macro_(rules_for(compile.setting().job.variant.framework).id_macro()),
        argv_(compile.whole().argv) {
    const Strings id_flags{"-include", id_header()};
    const auto found = std::ranges::search(argv_, id_flags);
    uses_id_ = !found.empty();
    argv_.erase(found.begin(), found.end());
  }

  // Notes this compile in the history. Gives the number of earlier ones with the same preamble.
  std::size_t count_in_history() {
    CompileHistory& history = compile_.history();
    Strings changes = compile_.previous() ? history.changes(compile_.whole()) : Strings{"all"};
    std::erase(changes, id_header());
    std::erase(changes, sources_->inside() + "/" + source_);
    const std::string name = Digest::of(preamble_).hex();
    const std::size_t earlier =
        changes.empty() && history.preamble == name ? history.same_preamble : 0;
    history.preamble = name;
    history.same_preamble = earlier + 1;
    return earlier;
  }

  bool is_heavy() const {
    return !preamble_.empty() && compile_.history().peaks[compile_.whole().step] >= heavy_peak;
  }

  // Throws Unprovable.
  FileSet run() {
    if (argv_.at(argv_.size() - 4) != "-o" || argv_.at(argv_.size() - 2) != "-c") {
      throw Unprovable("its command has an unknown form");
    }
    for (const std::string& flag : argv_) {
      if (!suits_both_halves(flag) || (uses_id_ && flag.contains(id_macro_))) {
        throw Unprovable("of the option " + flag);
      }
    }
    const std::string listing = attempt(first_half("preprocess", {"-E", "-dD"}, preprocessed),
                                        "its includes do not preprocess alone")
                                    .outputs.at(preprocessed)
                                    .read();
    require_savable_state(Preprocessed(listing));
    const ActionResult first =
        attempt(first_half("precompile", {"-c"}, precompiled), "its includes do not compile alone");
    const std::string failure = "the rest does not compile after one";
    const ActionResult second = attempt(second_half(first.outputs.at(precompiled)), failure);
    const ActionResult last = attempt(assemble(second.outputs.at(assembly)), failure);
    compile_.accept(first);
    compile_.accept(second);
    return compile_.accept(last).outputs;
  }

 private:
  ActionResult attempt(Action action, const std::string& failure) {
    ActionResult result = compile_.attempt(std::move(action));
    if (!result.process.succeeded()) {
      throw Unprovable(failure);
    }
    return result;
  }

  // CMake ends the command with "-o OBJECT -c SOURCE".
  Strings command(const Strings& mode, const std::string& output) const {
    Strings argv(argv_.begin(), argv_.end() - 3);
    argv.push_back(output);
    append(argv, mode);
    argv.push_back(argv_.back());
    return argv;
  }

  Action with_source(Action action, const std::string& half) const {
    FileSet files = sources_->files();
    files.insert_or_assign(source_, Blob(half + "\n\n#if __INCLUDE_LEVEL__\n#error\n#endif\n"));
    action.inputs.front() = std::make_shared<InputFolder>(sources_->inside(), std::move(files));
    return action;
  }

  Action first_half(const std::string& name, Strings mode, const std::string& output) const {
    append(mode, {"-x", "c++-header"});
    return with_source(compile_.step(name, command(mode, output), {output}), preamble_);
  }

  Action second_half(const Blob& binary) {
    Action action = compile_.step("host", command({"-S"}, assembly), {assembly});
    append(action.argv, {"-include", fmt::format("{}/{}", header_folder, header)});
    if (uses_id_) {
      // As a flag, it makes GCC refuse the precompiled header if anything in that spells the macro.
      action.argv.push_back(fmt::format("-D{}={}", id_macro_, compile_.setting().job.cmake.ops_id));
      compile_.note_read(id_header());
    }
    action.inputs.push_back(std::make_shared<InputFolder>(
        header_folder, FileSet{{precompiled, binary}, {header, Blob("#error refused\n")}}));
    action.transient = true;
    const auto lines = static_cast<std::size_t>(std::ranges::count(preamble_, '\n'));
    return with_source(action, std::string(lines, '\n') + text_.substr(preamble_.size()));
  }

  Action assemble(const Blob& code) const {
    const Strings& object = compile_.whole().outputs;
    Action action =
        compile_.step("assemble", command({"-x", "assembler", "-c"}, object.front()), object);
    action.argv.back() = in_tmp(assembly);
    action.given.emplace(assembly, code);
    action.transient = true;
    return action;
  }

  Compile& compile_;
  std::string source_;
  InputFolderPtr sources_;
  std::string text_;
  std::string preamble_;
  std::string id_macro_;
  Strings argv_;
  bool uses_id_ = false;
};

}  // namespace

std::size_t preamble_length(std::string_view text) {
  std::size_t length = 0;
  std::size_t offset = 0;
  int depth = 0;
  bool has_include = false;
  std::string open_comment;
  for (const std::string& raw : split(text, "\n", Empty::keep)) {
    offset += raw.size() + 1;
    const std::string line(trim(without_comments(open_comment + raw)));
    open_comment = line.starts_with("/*") ? "/* " : "";
    // GCC also ends a line at a lone carriage return.
    if (offset > text.size() || trim(raw).ends_with('\\') || raw.find('\r') < raw.size() - 1) {
      break;
    }
    if (line.empty() || !open_comment.empty()) {
      continue;
    }
    const auto directive =
        match(line, R"(#[ ]*(include|if|ifdef|ifndef|elif|else|endif|define|undef)([ <"(!].*)?)");
    if (!directive || line.contains("/*") ||
        (directive->front() == "define" && raw.contains('"'))) {
      break;
    }
    depth += static_cast<int>(directive->front().starts_with("if"));
    depth -= static_cast<int>(directive->front() == "endif");
    has_include |= directive->front() == "include";
    if (depth == 0 && std::exchange(has_include, false)) {
      length = offset;
    }
  }
  return length;
}

void compile_with_preamble(Compile& compile) {
  PreambleCompile preamble(compile);
  if (preamble.count_in_history() >= compiles_before_precompiling && preamble.is_heavy() &&
      compile.setting().executor.reads_cache()) {
    try {
      const FileSet outputs = preamble.run();
      compile.note(Way::precompiled);
      compile.finish(outputs);
      return;
    } catch (const Unprovable& reason) {
      compile.explain(std::string("it has no precompiled header, because ") + reason.what());
    }
  }
  compile.run_whole();
}

}  // namespace kbuild
