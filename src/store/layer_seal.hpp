#pragma once

#include <functional>

#include "support/digest.hpp"
#include "support/files.hpp"

namespace kbuild {

// A layer's record holds the hash of its content, which takes seconds to check. Its seal holds a
// stamp: the hash of each file's name, size, mode and times, as they were when the content was last
// found whole. The kernel moves a file's change time with each write, even root's, and no call sets
// it back. So while the stamp is the same, so is the content.
class LayerSeal {
 public:
  // `spare` holds the seal if this process cannot write the layer's folder.
  LayerSeal(fs::path folder, fs::path spare)
      : folder_(std::move(folder)), spare_(std::move(spare)) {}

  // Gives the stamp. If the seal has another, the content is hashed: an edited layer throws, and
  // any other is sealed again. `on_folder` gets each folder before its files are looked at.
  Digest verify(const std::function<void(const fs::path&)>& on_folder = {}) const;

  // Whether the seal still holds for the libraries and the lists of their symbols.
  bool holds_for_libraries() const;

  // For a layer whose content was just hashed.
  void create() const;

 private:
  fs::path folder_;
  fs::path spare_;
};

// The content's hash covers which files are programs, so this undoes a `chmod -R 755` from the
// seal.
void restore_programs(const fs::path& folder);

// Makes a layer's files read-only, and its folders writable only for their owner, who can thus
// still delete the store. It leaves what belongs to another user.
void close_layer(const fs::path& folder);

// Does that for each layer in `layers` that is still open, as earlier releases left them.
void close_open_layers(const fs::path& layers);

}  // namespace kbuild
