#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "support/archive.hpp"
#include "support/git_commit.hpp"
#include "support/git_fetch.hpp"
#include "support/git_url.hpp"
#include "support/lfs_pointer.hpp"
#include "toolchain/kept_paths.hpp"
#include "toolchain/sources.hpp"

namespace kbuild {
namespace {

constexpr std::size_t max_submodules = 200;

GitCommit obtain_commit(const Fetch& fetch, const Package& package, const fs::path& scratch) {
  std::optional<GitCommit> commit;
  const fs::path pack = scratch / "mirrored.pack";
  const auto read_pack = [&] {
    remove_tree(scratch / "mirrored");
    commit = GitCommit::from_pack(pack, scratch / "mirrored", package.hash);
  };
  fetch.mirrors.obtain(
      {{.package = package, .file = pack, .check = read_pack, .on_progress = fetch.on_progress}},
      [&](const Packages& lacking) {
        if (!lacking.empty()) {
          commit.emplace(fetch_commit({.url = package.url(),
                                       .commit = package.hash,
                                       .scratch = scratch / "fetched",
                                       .environment = fetch.host.environment,
                                       .reporter = fetch.host.reporter,
                                       .stop = fetch.host.stop,
                                       .on_progress = fetch.on_progress}),
                         package.hash);
        }
      });
  return commit.value();
}

// Goes through a commit, and through those of its submodules that the layer needs.
class CommitWalk {
 public:
  using Obtain = std::function<GitCommit(const Package&, const fs::path& scratch)>;
  using Keep = std::function<void(const std::string& place, GitMode, const std::string& bytes)>;

  CommitWalk(const Fetch& fetch, const Package& top, Obtain obtain, Keep keep)
      : fetch_(fetch),
        obtain_(std::move(obtain)),
        keep_(std::move(keep)),
        kept_(fetch.layer.recipe),
        size_(top.file) {}

  void run(const Package& package) {
    open(package, {});
    // A link in a submodule may lead to another one.
    for (std::size_t known = 0; known != parts_.size();) {
      known = parts_.size();
      for (Part& part : parts_) {
        open_submodules(part);
      }
    }
    for (const Part& part : parts_) {
      keep_files(part);
    }
  }

 private:
  struct Part {
    Package package;
    fs::path prefix;
    TempDir scratch;
    GitCommit commit;
    std::optional<GitEntry> gitmodules;
    std::map<std::string, std::string> submodules;  // The commits of those not opened, by path.
  };

  void open(const Package& package, const fs::path& prefix) {
    TempDir scratch(fetch_.downloads);
    GitCommit commit = obtain_(package, scratch.path());
    Part& part = parts_.emplace_back(package, prefix, std::move(scratch), std::move(commit));
    std::map<std::string, std::string> links;
    part.commit.walk([&](const fs::path& path, const std::optional<GitEntry>& entry) {
      throw_if_stopped(fetch_.host.stop);
      size_.add_file(0);
      if (entry && entry->mode == GitMode::submodule) {
        part.submodules.emplace(path, entry->id);
      } else if (entry && path == ".gitmodules") {
        part.gitmodules = entry;
      } else if (entry && entry->mode == GitMode::link) {
        links.emplace(prefix / path, read(part, *entry));
      }
    });
    kept_.follow(std::move(links));
  }

  Strings wanted_submodules(const Part& part) const {
    Strings paths = keys_of(part.submodules);
    std::erase_if(paths, [&](const auto& path) { return !kept_.reaches_into(part.prefix / path); });
    return paths;
  }

  void open_submodules(Part& part) {
    const Strings wanted = wanted_submodules(part);
    if (wanted.empty() || !part.package.submodules) {
      return;
    }
    auto urls = part.gitmodules ? part.commit.submodule_urls(*part.gitmodules, part.scratch.path())
                                : decltype(part.submodules){};
    for (const std::string& path : wanted) {
      const std::string id = part.submodules.extract(path).mapped();
      open(submodule_of(part.package, path, urls[path], id), part.prefix / path);
    }
  }

  void keep_files(const Part& part) {
    part.commit.walk([&](const fs::path& path, const std::optional<GitEntry>& entry) {
      throw_if_stopped(fetch_.host.stop);
      if (entry && entry->mode != GitMode::submodule) {
        if (const auto place = kept_.place(part.prefix / path)) {
          keep_(*place, entry->mode, read(part, *entry));
        }
      }
    });
    if (const Strings left_out = wanted_submodules(part); !left_out.empty()) {
      fetch_.host.reporter.notice(
          fmt::format("{} has submodules that are left out without `submodules = true`: {}",
                      fetch_.layer.name, join(left_out, ", ")));
    }
  }

  std::string read(const Part& part, const GitEntry& entry) {
    std::string bytes = part.commit.read(entry);
    size_.add_bytes(bytes.size());
    return bytes;
  }

  Package submodule_of(const Package& parent, const std::string& path, const std::string& url,
                       const std::string& id) {
    if (++submodules_ > max_submodules) {
      throw Error(fmt::format("{} has over {} submodules", fetch_.layer.name, max_submodules),
                  {.hint = "name only the folders that you need in `include`"});
    }
    const auto whole = submodule_url(parent.url(), url);
    if (!whole) {
      throw Error(
          fmt::format("the submodule {} of {} has no URL that kbuild may fetch", path, parent.file),
          {.detail = url.empty() ? "" : "  .gitmodules gives " + url,
           .hint = "it must be an http, https, git or ssh URL, or relative to its parent's"});
    }
    Package package{.source = PackageSource::git,
                    .name = parent.name + "/" + path,
                    .hash = id,
                    .submodules = true};
    package.set_url(*whole);
    return package;
  }

  const Fetch& fetch_;
  Obtain obtain_;
  Keep keep_;
  KeptPaths kept_;
  UnpackedSize size_;
  std::list<Part> parts_;
  std::size_t submodules_ = 0;
};

std::optional<GitCommit> mirrored_commit(const fs::path& pack, const Package& package,
                                         const fs::path& scratch) {
  try {
    return GitCommit::from_pack(pack, scratch / "kept", package.hash);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void fetch_git(const Fetch& fetch, const Package& package) {
  // Links come last, so that nothing is ever written through one.
  std::map<fs::path, std::string> links;
  Strings in_lfs;
  const auto obtain = [&](const Package& part, const fs::path& scratch) {
    return obtain_commit(fetch, part, scratch);
  };
  const auto keep = [&](const std::string& place, GitMode mode, const std::string& bytes) {
    if (mode == GitMode::link) {
      fs::create_directories((fetch.tree / place).parent_path());
      links.emplace(fetch.tree / place, bytes);
    } else if (is_lfs_pointer(bytes) && !match(place, R"(.*\.(h|hh|hpp|hxx|cuh|inc|inl))")) {
      // `.incbin` would take the pointer for the data. In a header it is a syntax error.
      in_lfs.push_back(place);
    } else {
      write_file(fetch.tree / place, bytes);
    }
  };
  CommitWalk(fetch, package, obtain, keep).run(package);
  for (const auto& [link, target] : links) {
    fs::create_symlink(target, link);
  }
  if (!in_lfs.empty()) {
    fetch.host.reporter.notice(
        fmt::format("these files of {} are left out, since they are in Git LFS: {}",
                    fetch.layer.name, join(in_lfs, ", ")));
  }
}

std::size_t mirror_git(const Fetch& fetch, const Package& package, const fs::path& folder) {
  std::size_t added = 0;
  const auto obtain = [&](const Package& part, const fs::path& scratch) {
    const fs::path pack = folder / mirror_path(part);
    std::optional<GitCommit> commit = mirrored_commit(pack, part, scratch);
    if (!commit) {
      commit = obtain_commit(fetch, part, scratch);
      create_atomically(pack, [&](const fs::path& file) { commit->write_pack(file); });
      ++added;
    }
    return *commit;
  };
  CommitWalk(fetch, package, obtain, [](const auto&...) {}).run(package);
  return added;
}

}  // namespace kbuild
