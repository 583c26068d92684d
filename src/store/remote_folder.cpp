#include "store/remote_storage.hpp"

namespace kbuild {
namespace {

class FolderStorage final : public RemoteStorage {
 public:
  explicit FolderStorage(const fs::path& folder) : root_(folder / "v1") {}

  std::optional<std::string> get(std::string_view kind, const Digest& key) override {
    const fs::path path = path_of(kind, key);
    try {
      return read_file(path);
    } catch (const Error&) {
      // Another machine may have written it just now.
      return fs::exists(path) ? std::optional(read_file(path)) : std::nullopt;
    }
  }

  bool has(std::string_view kind, const Digest& key) override {
    return fs::exists(path_of(kind, key));
  }

  bool put(std::string_view kind, const Digest& key, std::string bytes) override {
    write_file_atomically(path_of(kind, key), bytes);
    return true;
  }

 private:
  fs::path path_of(std::string_view kind, const Digest& key) const {
    return root_ / kind / key.hex().substr(0, 2) / key.hex();
  }

  fs::path root_;
};

}  // namespace

std::unique_ptr<RemoteStorage> folder_storage(const fs::path& folder) {
  return std::make_unique<FolderStorage>(folder);
}

}  // namespace kbuild
