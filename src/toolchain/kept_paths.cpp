#include "toolchain/kept_paths.hpp"

#include <algorithm>

namespace kbuild {

void KeptPaths::follow(std::map<std::string, std::string> links) {
  if (!recipe_.follows_links) {
    return;
  }
  links_.merge(links);
  for (const std::string& folder : recipe_.keep) {
    reach(folder);
  }
  for (std::size_t known = 0; known != reached_.size();) {
    known = reached_.size();
    for (const auto& [link, target] : links_) {
      if (place(link)) {
        reach(link);
      }
    }
  }
}

// It goes one name at a time, as Linux does, since ".." after a link starts from its target.
void KeptPaths::reach(const std::string& path) {
  constexpr int most_links = 40;
  fs::path at;
  Strings rest = split(path, "/");
  for (int followed = 0; !rest.empty();) {
    const std::string name = rest.front();
    rest.erase(rest.begin());
    if (name == "..") {
      if (at.empty()) {
        return;
      }
      at = at.parent_path();
    } else if (const auto link = links_.find(at / name); link != links_.end()) {
      if (++followed > most_links || link->second.starts_with('/')) {
        return;
      }
      reached_.insert(link->first);
      const Strings target = split(link->second, "/");
      rest.insert(rest.begin(), target.begin(), target.end());
    } else if (name != ".") {
      at /= name;
    }
  }
  reached_.insert(at);
}

std::optional<std::string> KeptPaths::place(const std::string& member) const {
  fs::path above = member;
  while (!reached_.contains(above) && above.has_relative_path()) {
    above = above.parent_path();
  }
  return reached_.contains(above) ? member : recipe_.place(member);
}

bool KeptPaths::reaches_into(const fs::path& folder) const {
  const auto is_inside = [&](const std::string& kept) {
    return (fs::path(recipe_.strip) / kept).string().starts_with(folder.string() + "/");
  };
  return place(folder / "file") || std::ranges::any_of(recipe_.keep, is_inside) ||
         std::ranges::any_of(reached_, is_inside);
}

}  // namespace kbuild
