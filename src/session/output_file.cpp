#include "session/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "spec/project.hpp"
#include "store/record.hpp"
#include "tree/written_files.hpp"

namespace kbuild {

OutputFile::OutputFile(const Host& host, fs::path path, KindTest is_same_kind)
    : host_(host), path_(std::move(path)), is_same_kind_(std::move(is_same_kind)) {
  if (!is_stream()) {
    needs_saving();
  }
}

// Such as /dev/null, /dev/stdout or a shell's process substitution.
bool OutputFile::is_stream() const {
  const fs::path folder = path_.parent_path();
  return (folder == "/dev" && !fs::is_block_file(path_) && fs::exists(path_)) ||
         folder == "/dev/fd";
}

fs::path OutputFile::record_path() const {
  const fs::path real = fs::weakly_canonical(fs::absolute(path_));
  return host_.store.root() / "outputs" / Digest::of(real.string()).hex();
}

bool OutputFile::needs_saving() const {
  const fs::file_status status = fs::symlink_status(path_);
  if (!fs::exists(status)) {
    return false;
  }
  if (fs::is_regular_file(status)) {
    const std::string bytes = read_file(path_);
    if (bytes.empty() || read_record(record_path()) == Json{{"sha256", Digest::of(bytes).hex()}}) {
      return false;
    }
    if (is_same_kind_(bytes)) {
      return true;
    }
  }
  throw in_the_way(path_);
}

void OutputFile::write(std::string_view bytes) const {
  if (is_stream()) {
    if (!write_all(Descriptor::open(path_, O_WRONLY | O_APPEND), bytes)) {
      throw errno_error("cannot write " + path_.string());
    }
    return;
  }
  if (!has_digest(path_, Digest::of(bytes))) {
    if (needs_saving()) {
      save_aside(path_.parent_path(), path_.filename(), host_.reporter);
    }
    write_file_atomically(path_, bytes);
  }
  try {
    write_record(record_path(), {{"sha256", Digest::of(bytes).hex()}});
  } catch (const std::runtime_error& error) {
    host_.reporter.warning(
        fmt::format("the store has no record of {}: {}", path_.string(), error.what()));
  }
}

void write_new_files(const FileSet& files, const fs::path& folder, bool replace,
                     std::string_view flag) {
  for (const auto& [path, blob] : files) {
    require_inside_project(fs::weakly_canonical(fs::absolute(folder)), path);
    if (!replace && fs::exists(folder / path)) {
      throw Error(fmt::format("{} exists", (folder / path).lexically_normal().string()),
                  {.hint = fmt::format("pass {} to replace it", flag)});
    }
  }
  write_files(files, folder);
}

std::optional<OutputFile> json_output(const Host& host, const std::string& path,
                                      const std::string& key) {
  if (path.empty()) {
    return std::nullopt;
  }
  return OutputFile(host, path, [key](std::string_view text) {
    return text.starts_with('{') && text.contains('"' + key + "\":");
  });
}

}  // namespace kbuild
