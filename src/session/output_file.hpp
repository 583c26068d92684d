#pragma once

#include "toolchain/host.hpp"

namespace kbuild {

// One file that a command writes whole, such as a trace. The store records what kbuild put there.
class OutputFile {
 public:
  // Whether a text is an output of this kind.
  using KindTest = std::function<bool(std::string_view)>;

  // Throws now if the file holds something else. An output of the same kind that has no record, as
  // from an earlier release or another machine, is saved aside when it is replaced.
  OutputFile(const Host& host, fs::path path, KindTest is_same_kind);

  void write(std::string_view bytes) const;

 private:
  bool is_stream() const;
  bool needs_saving() const;
  fs::path record_path() const;

  const Host& host_;
  fs::path path_;
  KindTest is_same_kind_;
};

// Throws, naming `flag`, rather than replace a file, unless `replace` is set.
void write_new_files(const FileSet& files, const fs::path& folder, bool replace,
                     std::string_view flag);

// For JSON that holds this key. Nothing if `path` is empty.
std::optional<OutputFile> json_output(const Host& host, const std::string& path,
                                      const std::string& key);

}  // namespace kbuild
