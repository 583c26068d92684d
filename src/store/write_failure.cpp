#include "store/write_failure.hpp"

#include <fmt/format.h>

#include <cerrno>

#include "support/text.hpp"

namespace kbuild {

Error with_storage_advice(const Error& error, const StorePaths& paths) {
  const std::string_view message = error.what();
  const auto ends_in = [&](int number) {
    return message.ends_with(std::generic_category().message(number));
  };
  const bool is_full = ends_in(ENOSPC) || ends_in(EDQUOT);
  const bool in_cache = message.contains((paths.cache / "").string());
  if (!error.parts().hint.empty() || !(is_full || ends_in(EROFS) || ends_in(EACCES)) ||
      !(in_cache || message.contains((paths.home / "").string()))) {
    return error;
  }
  const std::string place = in_cache ? "the compile cache in " + paths.cache.string()
                                     : "the store in " + paths.home.string();
  const std::string move =
      fmt::format("set {} to another folder", in_cache ? "KBUILD_CACHE_DIR" : "KBUILD_HOME");
  if (is_full) {
    return Error(place + " has no room left",
                 {.detail = error.what(),
                  .hint = "make room, as with `kbuild store gc --max-size SIZE`, or " + move});
  }
  return Error(
      place + " is not writable",
      {.detail = error.what(),
       .hint = move + (in_cache ? ", since even a hit writes there. To share results that others "
                                  "only read, use --remote-cache with --remote-cache-read-only"
                                : "")});
}

}  // namespace kbuild
