#pragma once

#include <map>

#include "support/blob.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace kbuild {

// What it took to make something.
struct Cost {
  double seconds = 0;                          // Of one core.
  std::map<std::string, std::uint64_t> peaks;  // Bytes for each thread, by step.

  // For a single step.
  std::uint64_t peak() const { return peaks.empty() ? 0 : peaks.begin()->second; }

  void add(const Cost& more) {
    seconds += more.seconds;
    for (const auto& [step, bytes] : more.peaks) {
      peaks[step] = std::max(peaks[step], bytes);
    }
  }
};

// What became of an action. One from a cache says all that its run did.
struct ActionResult {
  int status = 0;  // As in ProcessResult. After a failure there are no outputs.
  std::string printed;
  FileSet outputs;
  Strings read;  // Those of its inputs that it opened.
  Cost cost;
  bool cached = false;

  bool succeeded() const { return status == 0; }

  // What a cache keeps beside the files. Entries of releases before 0.4.0 have none.
  Json notes() const {
    return {{"printed", printed}, {"seconds", cost.seconds}, {"peaks", cost.peaks}};
  }
  void take_notes(const Json& notes) {
    printed = notes.value("printed", "");
    cost = {.seconds = notes.value("seconds", 0.0), .peaks = notes.value("peaks", cost.peaks)};
  }
};

}  // namespace kbuild
