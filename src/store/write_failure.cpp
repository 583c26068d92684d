#include "store/write_failure.hpp"

#include <fmt/format.h>
#include <sys/statvfs.h>

#include <cerrno>

#include "support/text.hpp"

namespace kbuild {
namespace {

std::string text_of(int number) { return std::generic_category().message(number); }

bool ends_in(std::string_view message, int number) { return message.ends_with(text_of(number)); }

bool tells_of_full_disk(std::string_view message) {
  return ends_in(message, ENOSPC) || ends_in(message, EDQUOT);
}

Error no_room(const std::string& place, const Error& error, const std::string& hint) {
  return Error(place + " has no room left",
               {.detail = fmt::format("{}\n{}", error.what(), error.parts().detail), .hint = hint});
}

bool is_exhausted(const fs::path& folder) {
  struct statvfs disk{};
  return statvfs(folder.c_str(), &disk) == 0 &&
         ((disk.f_blocks > 0 && disk.f_bfree == 0) || (disk.f_files > 0 && disk.f_ffree == 0));
}

}  // namespace

Error with_storage_advice(const Error& error, const StorePaths& paths, bool is_on_node) {
  const std::string_view message = error.what();
  const bool is_full = tells_of_full_disk(message);
  if (!error.parts().hint.empty() ||
      !(is_full || ends_in(message, EROFS) || ends_in(message, EACCES))) {
    return error;
  }
  // Either variable may name a folder that also holds the other's, or the user's own files.
  const auto names = [&](const fs::path& folder) { return message.contains(folder.string()); };
  const bool in_cache = names(paths.cache / "v1") || names(paths.unsandboxed_cache());
  if (!in_cache && !names(paths.home / "v1")) {
    ErrorParts parts = error.parts();
    parts.hint = "make room on the disk that it was to be written to";
    return is_full ? Error(error.what(), parts) : error;
  }
  if (is_on_node && is_full) {
    return no_room(fmt::format("the node's TMPDIR, {},", paths.home.parent_path().string()), error,
                   "have TMPDIR name a larger disk on the nodes, or choose other nodes with "
                   "--slurm-partition");
  }
  const std::string place = in_cache ? "the compile cache in " + paths.cache.string()
                                     : "the store in " + paths.home.string();
  const std::string move =
      fmt::format("set {} to another folder", in_cache ? "KBUILD_CACHE_DIR" : "KBUILD_HOME");
  if (is_full) {
    const fs::path scratch = paths.home / "v1/tmp";
    return no_room(!in_cache && names(scratch) ? "the scratch space of " + place : place, error,
                   "make room, as with `kbuild store gc --max-size SIZE`, or " + move);
  }
  return Error(
      place + " is not writable",
      {.detail = error.what(),
       .hint = move + (in_cache ? ", since even a hit writes there. To share results that others "
                                  "only read, use --remote-cache with --remote-cache-read-only"
                                : "")});
}

void write_to_output(const fs::path& folder, const std::function<void()>& write) {
  const auto blame = [&](const Error& error) {
    if (tells_of_full_disk(error.what())) {
      throw no_room("the output folder " + folder.string(), error,
                    "make room there, or choose another place with --out");
    }
  };
  try {
    write();
  } catch (const Error& error) {
    blame(error);
    throw;
  } catch (const fs::filesystem_error& failure) {
    blame(error_of(failure));
    throw;
  }
}

void require_room_in_scratch(const fs::path& scratch, const std::string& printed) {
  // CMake wraps the lines that it quotes.
  const std::string words = join(split(printed, " \n"), " ");
  const bool is_over_quota = words.contains(text_of(EDQUOT));
  if (is_over_quota || words.contains(text_of(ENOSPC)) || is_exhausted(scratch)) {
    throw Error(fmt::format("a command cannot write in {}: {}", scratch.string(),
                            text_of(is_over_quota ? EDQUOT : ENOSPC)),
                {.detail = printed});
  }
}

}  // namespace kbuild
