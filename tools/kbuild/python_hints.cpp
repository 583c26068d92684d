#include "python_hints.hpp"

#include <fmt/format.h>

namespace kbuild {
namespace {

std::string with_runner_variable(PythonCaller caller, std::string text) {
  while (const auto parts = match(text, "(.*)--runner[ =]([a-z]+)(.*)")) {
    const std::string& name = (*parts)[1];
    text =
        parts->front() +
        (caller == PythonCaller::script ? fmt::format(R"(os.environ["KBUILD_RUNNER"] = "{}")", name)
                                        : "KBUILD_RUNNER=" + name) +
        parts->back();
  }
  return text;
}

}  // namespace

std::string hint_for(PythonCaller caller, const std::string& hint, const Strings& options) {
  const bool is_script = caller == PythonCaller::script;
  Strings pieces = split(hint, "`", Empty::keep);
  Strings named;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    std::string& piece = pieces[i];
    if (i % 2 == 1 && !piece.starts_with("--")) {
      continue;
    }
    piece = with_runner_variable(caller, piece);
    piece = replace_all(piece, "--gpu-arch", is_script ? "gpu_arch" : "-Cgpu-arch");
    // The package chooses the output folder: in the store, or the installer's temporary one.
    piece = replace_all(piece, "with --out", is_script ? "with KBUILD_HOME" : "with TMPDIR");
    std::ranges::copy_if(split(piece, " ,;:.="), std::back_inserter(named),
                         [&](const std::string& word) { return contains(options, word); });
  }
  std::string text = join(pieces, "`");
  if (!named.empty()) {
    text += is_script ? fmt::format(R"(. In Python, give {0} as options=["{0}"], or "{0}=VALUE")",
                                    named.front())
                      : fmt::format(". With pip, give {0} as -C{1}=, and any value after that",
                                    named.front(), named.front().substr(2));
  }
  return text;
}

}  // namespace kbuild
