#include <fmt/format.h>

#include <algorithm>

#include "engine/speedups.hpp"
#include "generate/framework.hpp"

namespace kbuild {
namespace {

// A precompiled header costs more than one compile and saves about half of each later one.
constexpr std::size_t compiles_before_precompiling = 2;
// Memory tells heavy headers from light ones, and unlike time it does not vary with the load.
constexpr std::uint64_t heavy_peak = 250'000'000;

constexpr const char* header_folder = "/kbuild/precompiled";
constexpr const char* header = "preamble.h";
constexpr const char* precompiled = "preamble.h.gch";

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

class PreambleCompile {
 public:
  explicit PreambleCompile(Compile& compile)
      : compile_(compile),
        source_(compile.setting().command.source),
        sources_(compile.whole().inputs.front()),
        text_(sources_->files().at(source_).read()),
        preamble_(text_.substr(0, preamble_length(text_))),
        argv_(compile.whole().argv) {
    const Strings id_flags{"-include", id_header()};
    const auto found = std::ranges::search(argv_, id_flags);
    uses_id_ = !found.empty();
    argv_.erase(found.begin(), found.end());
  }

  // Also counts this compile in the history.
  bool pays() {
    CompileHistory& history = compile_.history();
    Strings changes = compile_.previous() ? history.changes(compile_.whole()) : Strings{"all"};
    std::erase(changes, id_header());
    std::erase(changes, sources_->inside() + "/" + source_);
    const std::string name = Digest::of(preamble_).hex();
    const std::size_t earlier =
        changes.empty() && history.preamble == name ? history.same_preamble : 0;
    history.preamble = name;
    history.same_preamble = earlier + 1;
    return earlier >= compiles_before_precompiling && !preamble_.empty() &&
           history.peaks[compile_.whole().step] >= heavy_peak &&
           compile_.setting().executor.reads_cache() &&
           std::ranges::none_of(argv_, [](const std::string& word) {
             return word.starts_with("-g") || word.starts_with("-flto") || word.starts_with('@') ||
                    word.starts_with("-include") || word.starts_with("-imacros");
           });
  }

  std::optional<FileSet> run() {
    const ActionResult first = compile_.attempt(precompile());
    if (!first.process.succeeded()) {
      return std::nullopt;
    }
    const ActionResult second = compile_.attempt(compile_rest(first.outputs.at(precompiled)));
    if (!second.process.succeeded()) {
      return std::nullopt;
    }
    compile_.accept(first);
    return compile_.accept(second).outputs;
  }

 private:
  // Both parts keep the source's own path, so that includes and line numbers stay as they are.
  Action with_source(Action action, std::string text) const {
    FileSet files = sources_->files();
    files.insert_or_assign(source_, Blob(std::move(text)));
    action.inputs.front() = std::make_shared<InputFolder>(sources_->inside(), std::move(files));
    return action;
  }

  Action precompile() const {
    Strings argv = argv_;
    std::ranges::replace(argv, compile_.whole().outputs.front(), precompiled);
    argv.insert(std::ranges::find(argv, "-c"), {"-x", "c++-header"});
    return with_source(compile_.step("precompile", argv, {precompiled}), preamble_);
  }

  Action compile_rest(const Blob& binary) {
    Action action = compile_.step("host", argv_, compile_.whole().outputs);
    append(action.argv, {"-include", fmt::format("{}/{}", header_folder, header)});
    if (uses_id_) {
      // As a flag, it makes GCC refuse the precompiled header if anything in that spells the macro.
      const Job& job = compile_.setting().job;
      action.argv.push_back(
          fmt::format("-D{}={}", rules_for(job.variant.framework).id_macro(), job.cmake.ops_id));
      compile_.note_read(id_header());
    }
    action.inputs.push_back(std::make_shared<InputFolder>(
        header_folder, FileSet{{precompiled, binary}, {header, Blob("#error refused\n")}}));
    const auto lines = static_cast<std::size_t>(std::ranges::count(preamble_, '\n'));
    return with_source(action, std::string(lines, '\n') + text_.substr(preamble_.size()));
  }

  Compile& compile_;
  std::string source_;
  InputFolderPtr sources_;
  std::string text_;
  std::string preamble_;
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
    if (offset > text.size() || trim(raw).ends_with('\\')) {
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
  if (const auto outputs = preamble.pays() ? preamble.run() : std::nullopt) {
    compile.note(Way::precompiled);
    compile.finish(*outputs);
  } else {
    compile.run_whole();
  }
}

}  // namespace kbuild
