#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "support/files.hpp"

namespace kbuild {

// Learns from the kernel (inotify) which input files a command opened.
//
// A compiler's dependency file lost to this: it can speak for one pass of several, and it misses
// response files and .incbin. Each action gets folders of its own, so events cannot be confused.
class ReadTracker {
 public:
  // The files that one action opened.
  class Watch {
   public:
    explicit Watch(ReadTracker& tracker) : tracker_(tracker) {}
    Watch(Watch&&) = delete;
    ~Watch();

    // Covers the files directly in `folder`, and names them "<inside>/<file>".
    void add(const fs::path& folder, const std::string& inside);

    // Keeps the kernel's queue from overflowing.
    void poll();

    // Nothing if an event may have been lost; the caller must then assume that all were read.
    std::optional<std::set<std::string>> opened();

   private:
    friend class ReadTracker;

    ReadTracker& tracker_;
    std::set<std::string> opened_;
    bool complete_ = true;
  };

  ReadTracker();

 private:
  struct Folder {
    Watch* watch;
    std::string inside;
  };

  void drain();

  Descriptor events_;
  std::mutex mutex_;
  std::map<int, Folder> folders_;
};

}  // namespace kbuild
