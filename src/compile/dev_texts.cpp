#include "compile/dev_texts.hpp"

#include <fmt/format.h>

#include <ranges>
#include <unordered_set>

#include "compile/diagnostics.hpp"
#include "compile/speedups.hpp"
#include "lean/kernel_roots.hpp"
#include "lean/line_marker.hpp"

namespace kbuild {
namespace {

using CutTextPtr = std::shared_ptr<const CutText>;

// Of a replayed text. While this is the same, so is what is_faithful() has shown.
std::string history_of(const CutText& text, std::size_t first_free, const Strings& doubted) {
  return Digest::of(text.import_history(first_free + 1) + counted_names(text) + join(doubted, "\n"))
      .hex();
}

// Whether a header that the text imports may restore a macro that is ever defined.
bool may_restore_macros(const CutText& text, const std::vector<Mount>& toolchain) {
  std::set<std::string> restored;
  for (const std::string& file : text.toolchain_files) {
    const auto mount = std::ranges::find_if(toolchain | std::views::reverse, [&](const Mount& one) {
      return file.starts_with(one.inside + "/");
    });
    const fs::path path =
        mount == toolchain.rend() ? "" : mount->host / file.substr(mount->inside.size() + 1);
    if (!fs::is_regular_file(path)) {
      return true;
    }
    restored.merge(restored_macros(read_file(path)));
  }
  return restored.contains("") ||
         std::ranges::any_of(restored, [&](const std::string& name) { return text.defines(name); });
}

DevPass recorded(const std::shared_ptr<CutText>& text, const std::string& last_macros) {
  PassBase base{.macro_in_pragma = text->macro_in_pragma};
  for (auto& [name, file] : stand_ins(*text, last_macros)) {
    base.stand_ins.emplace(name, Blob(std::move(file)));
  }
  Strings imports = std::exchange(text->imports, {});
  for (std::size_t i = 0; i < imports.size(); ++i) {
    base.first_free = imports[i].empty() ? base.first_free : i;
    imports[i] = compacted(imports[i]);
  }
  base.imports = Blob(spliced(imports, {}));
  return {.base = std::move(base), .text = text};
}

bool awaits_any(const PrunedImports& imports, const Strings& words) {
  const Strings lines = split(imports.awaited.read(), "\n");
  const std::unordered_set<std::string_view> awaited(lines.begin(), lines.end());
  return std::ranges::any_of(words,
                             [&](const std::string& word) { return awaited.contains(word); });
}

}  // namespace

Action DevTexts::preprocess(std::size_t pass, const Strings& flags) const {
  Action action =
      steps_.preprocess(pass < steps_.device_passes() ? std::optional(pass) : std::nullopt);
  append(action.argv, flags);
  return action;
}

void DevTexts::find(const std::optional<DevBase>& base, std::function<void()> then) {
  Graph& graph = compile_.graph();
  const NodeId replayed = graph.fall_back<Unprovable>(
      [this, base] {
        if (!base) {
          throw Unprovable("it has no earlier --dev compile with these flags and files");
        }
        replay_all(*base);
      },
      [this](const Unprovable& reason) { obstacle_ = reason.what(); });
  const NodeId settled = graph.after({replayed}, [this] {
    if (!obstacle_.empty()) {
      record_all(std::exchange(obstacle_, {}));
    }
  });
  graph.after({settled}, std::move(then));
}

// A stand-in spaces a macro's body otherwise than its header, so to repeat a definition can look
// like a change. Nor does it use the macros that its header does. Such warnings are not printed:
// `then` gets them, and the real headers decide.
void DevTexts::replay(std::size_t pass, std::function<void(CutTextPtr, const Strings&)> then) {
  Action action = preprocess(pass, {"-dD", "-dI"});
  action.step = "replay";
  action.label = compile_.whole_call().label + ": replay";
  action.argv = replaying(action.argv);
  action.inputs.push_back(
      std::make_shared<InputFolder>(std::string(stand_in_folder), passes_[pass].base.stand_ins));
  compile_.attempt(action, [this, then = std::move(then)](const ActionResult& result) {
    if (!result.succeeded()) {
      throw Unprovable("its own files do not preprocess without them");
    }
    compile_.graph().compute(
        [listing = result.outputs.begin()->second] {
          return std::make_shared<const CutText>(listing.read());
        },
        [this, then, printed = result.printed](const CutTextPtr& text) {
          const bool is_doubted =
              printed.contains(stand_in_folder) || printed.contains("-Wunused-macros");
          then(text, is_doubted ? warnings_without_numbers(printed) : Strings{});
          compile_.print(is_doubted ? "" : printed);
        });
  });
}

// The counter runs through the toolchain's headers, the assembler reads files by itself, and no
// listing shows a restored macro.
void DevTexts::require_replayable_sources() const {
  const InputFolder& sources = *compile_.whole_call().inputs.front();
  for (const std::string& path : compile_.files_read()) {
    const Blob* file =
        path.starts_with(sources.inside() + "/")
            ? sources.find(std::string_view(path).substr(sources.inside().size() + 1))
            : nullptr;
    const std::string text = file != nullptr ? file->read() : "";
    for (const char* word :
         {"__COUNTER__", "C10_UID", "incbin", "INCBIN", ".include ", "pop_macro"}) {
      if (text.contains(word) && !path.ends_with("/registration.h")) {
        throw Unprovable(
            fmt::format("{} uses {}", with_user_paths(path, compile_.scope().project), word));
      }
    }
  }
}

void DevTexts::take_text(std::size_t pass, const CutTextPtr& text) {
  const auto outlined = [one = DevPass{.base = passes_[pass].base, .text = text}] {
    DevPass result = one;
    try {
      result.outline = std::make_shared<const Outline>(one.text->own);
    } catch (const Unprovable&) {
      return result;
    }
    result.has_same_outline = result.outline->digest(one.base.facts).hex() == one.base.outline;
    return result;
  };
  compile_.graph().compute(outlined, [this, pass](DevPass one) { passes_[pass] = std::move(one); });
}

void DevTexts::replay_all(const DevBase& base) {
  for (const auto& [path, hex] : base.frozen) {
    if (compile_.whole_call().digest_of(path) != Digest::from_hex(hex)) {
      throw Unprovable(with_user_paths(path, compile_.scope().project) + " has changed");
    }
    compile_.note_read(path);
  }
  frozen_ = base.frozen;
  for (const PassBase& known : base.passes) {
    passes_.push_back({.base = known});
  }
  Nodes replays;
  for (std::size_t i = 0; i < passes_.size(); ++i) {
    replays.push_back(compile_.graph().after({}, [this, i] {
      replay(i, [this, i](const CutTextPtr& text, const Strings& doubted) {
        const PassBase& known = passes_[i].base;
        if (history_of(*text, known.first_free, doubted) != known.import_history) {
          throw Unprovable("its includes have changed, or a macro before one");
        }
        // The preprocessor would not know that an import has read a file with `#pragma once`.
        for (const std::string& file : text->own_files) {
          if (frozen_.contains(fs::path(file).lexically_normal())) {
            throw Unprovable("it now includes a file that a flag or a header brings in");
          }
        }
        take_text(i, text);
      });
    }));
  }
  compile_.graph().after(replays, [this] { require_replayable_sources(); });
}

void DevTexts::record_all(const std::string& reason) {
  compile_.explain("it reads the toolchain's headers, because " + reason);
  passes_.assign(steps_.device_passes() + 1, {});
  frozen_.clear();
  for (std::size_t i = 0; i < passes_.size(); ++i) {
    record(i);
  }
}

void DevTexts::record(std::size_t pass) {
  const auto cut = [mounts =
                        compile_.job().toolchain.container(compile_.scope().host.store).mounts](
                       const Blob& listing) {
    auto text = std::make_shared<CutText>(listing.read());
    return std::pair(text, may_restore_macros(*text, mounts));
  };
  const auto list_macros = [this, pass](const std::pair<std::shared_ptr<CutText>, bool>& found) {
    if (!found.second) {
      finish_recording(pass, found.first, "");
      return;
    }
    compile_.run(preprocess(pass, {"-dM", "-w"}),
                 [this, pass, text = found.first](const FileSet& macros) {
                   finish_recording(pass, text, macros.begin()->second.read());
                 });
  };
  compile_.run(preprocess(pass, {"-dD", "-dI"}), [this, cut, list_macros](const FileSet& files) {
    const Blob listing = files.begin()->second;
    compile_.graph().compute([cut, listing] { return cut(listing); }, list_macros,
                             listing.size() * pruning_overhead);
  });
}

void DevTexts::finish_recording(std::size_t pass, std::shared_ptr<CutText> text,
                                const std::string& macros) {
  imported_files_.insert(text->imported_files.begin(), text->imported_files.end());
  compile_.graph().compute([text = std::move(text), macros] { return recorded(text, macros); },
                           [this, pass](DevPass fresh) {
                             passes_[pass] = std::move(fresh);
                             check_recording(pass);
                           });
}

// The replayed text then stands for the real one, so that later ones can be compared with it.
void DevTexts::check_recording(std::size_t pass) {
  compile_.graph().fall_back<Unprovable>(
      [this, pass] {
        require_replayable_sources();
        replay(pass, [this, pass](const CutTextPtr& replayed, const Strings& doubted) {
          if (!is_faithful(*replayed, *passes_[pass].text)) {
            throw Unprovable("its own files preprocess differently without them");
          }
          PassBase& base = passes_[pass].base;
          base.import_history = history_of(*replayed, base.first_free, doubted);
          take_text(pass, replayed);
        });
      },
      [this, pass](const Unprovable& reason) {
        obstacle_ = reason.what();
        take_text(pass, passes_[pass].text);
      });
}

std::map<std::string, std::string> DevTexts::frozen_files() const {
  std::set<std::string> replayed;
  for (const DevPass& pass : passes_) {
    for (const std::string& file : pass.text->own_files) {
      replayed.insert(fs::path(file).lexically_normal());
    }
  }
  for (const std::string& file : imported_files_) {
    replayed.erase(fs::path(file).lexically_normal());
  }
  std::map<std::string, std::string> frozen = frozen_;
  for (const std::string& path : compile_.files_read()) {
    const auto digest = compile_.whole_call().digest_of(path);
    if (digest && !replayed.contains(path)) {
      frozen.emplace(path, digest->hex());
    }
  }
  return frozen;
}

PrunedPass prune(const DevPass& pass, const Strings& own, Purpose purpose,
                 const Strings& also_spelled) {
  const std::string roots = purpose == Purpose::device_unit ? kernel_roots(pass.base.kernels) : "";
  const auto with_imports = [&](const Blob& imports) {
    return LeanText(spliced(imports_of(imports.read()), own) + roots, purpose, also_spelled);
  };
  std::optional<LeanText> lean;
  if (const auto known = pass.base.pruned.find(purpose); known != pass.base.pruned.end()) {
    lean = with_imports(known->second.text);
    if (awaits_any(known->second, lean->spelled)) {
      lean.reset();
    }
  }
  PrunedPass pruned;
  if (!lean) {
    lean = with_imports(pass.base.imports);
    pruned.imports = {.text = Blob(spliced(imports_of(lean->text), {})),
                      .awaited = Blob(join(lean->awaited, "\n"))};
  }
  lean->macro_in_pragma =
      pass.text->macro_in_pragma.empty() ? pass.base.macro_in_pragma : pass.text->macro_in_pragma;
  if (lean->author_words.contains("printf") && purpose != Purpose::host_pass) {
    const std::string imports = pass.base.imports.read();
    lean->device_literals = pass.outline->device_literals();
    std::erase_if(lean->device_literals,
                  [&](const std::string& literal) { return imports.contains(literal); });
  }
  Blob text(compacted(std::exchange(lean->text, {})));
  pruned.lean = std::make_shared<const LeanSource>(std::move(*lean), std::move(text));
  return pruned;
}

}  // namespace kbuild
