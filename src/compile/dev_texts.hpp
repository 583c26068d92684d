#pragma once

#include "backend/dev_steps.hpp"
#include "compile/compile.hpp"
#include "compile/dev_base.hpp"
#include "lean/replay.hpp"

namespace kbuild {

// One pass of a --dev compile: what is known of it, and the project's text as it is now.
struct DevPass {
  PassBase base;
  std::shared_ptr<const CutText> text;
  std::shared_ptr<const Outline> outline;  // Null if the text is no C++.
  bool has_same_outline = false;           // As the base.
};

// Gives each pass its text: by a replay if `base` allows one, and else from the real preprocessor.
class DevTexts {
 public:
  DevTexts(Compile& compile, DevSteps& steps) : compile_(compile), steps_(steps) {}

  // The host's pass is the last.
  void find(const std::optional<DevBase>& base, std::function<void()> then);
  std::vector<DevPass>& passes() { return passes_; }

  // Why the next compile cannot replay these passes. Empty if it can.
  const std::string& obstacle() const { return obstacle_; }
  // Those of the files read so far that a replay would not read.
  std::map<std::string, std::string> frozen_files() const;

 private:
  Action preprocess(std::size_t pass, const Strings& flags) const;
  void replay(std::size_t pass,
              std::function<void(std::shared_ptr<const CutText>, const Strings&)> then);
  void take_text(std::size_t pass, const std::shared_ptr<const CutText>& text);
  void replay_all(const DevBase& base);
  void record_all(const std::string& reason);
  void record(std::size_t pass);
  void finish_recording(std::size_t pass, std::shared_ptr<CutText> text, const std::string& macros);
  void check_recording(std::size_t pass);
  void require_replayable_sources() const;

  Compile& compile_;
  DevSteps& steps_;
  std::vector<DevPass> passes_;
  std::map<std::string, std::string> frozen_;
  std::set<std::string> imported_files_;
  std::string obstacle_;
};

struct PrunedPass {
  LeanSourcePtr lean;
  std::optional<PrunedImports> imports;  // If the base's would not do.
};

// `own` is the project's text, with or without marks. This may run on any thread, and throws
// Unprovable.
PrunedPass prune(const DevPass& pass, const Strings& own, Purpose purpose,
                 const Strings& also_spelled);

}  // namespace kbuild
