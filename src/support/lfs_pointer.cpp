#include "support/lfs_pointer.hpp"

#include <fmt/format.h>

#include "support/digest.hpp"
#include "support/text.hpp"

namespace kbuild {

std::string lfs_pointer_for(std::string_view bytes) {
  return fmt::format("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
                     Digest::of(bytes).hex(), bytes.size());
}

bool is_lfs_pointer(std::string_view bytes) {
  // A checkout may have changed its line endings.
  return bytes.size() < longest_lfs_pointer && bytes.starts_with("version https://") &&
         match(replace_all(bytes, "\r", ""),
               "version https://(git-lfs|hawser)\\.github\\.com/spec/v1\n(ext-[^\n]*\n)*"
               "oid sha256:[0-9a-f]{64}\nsize [0-9]+\n*");
}

void reject_lfs_pointer(std::string_view path, std::string_view bytes,
                        const std::optional<Location>& where) {
  if (is_lfs_pointer(bytes)) {
    throw Error(fmt::format("'{}' is a Git LFS pointer, not the file itself", path),
                {.where = where, .hint = "install git-lfs, and run `git lfs pull`"});
  }
}

}  // namespace kbuild
