#include "release/release_order.hpp"

#include <fmt/format.h>

#include "support/version.hpp"
#include "tree/metadata.hpp"

namespace kbuild {
namespace {

constexpr const char* record_file = "kbuild-release.json";
constexpr int record_format = 1;

// The numbers, then that of a post release. It sorts as in PEP 440.
using Rank = std::pair<Version, std::optional<Version>>;

std::optional<Rank> rank_of(const std::string& release) {
  const auto parts = match(release, R"(([0-9.]*[0-9])(\.post([0-9]+))?)");
  const auto numbers = parts ? Version::parse(parts->front()) : std::nullopt;
  return parts && numbers ? std::optional(Rank(*numbers, Version::parse(parts->back())))
                          : std::nullopt;
}

// Empty if there is none.
std::string recorded_release(HubRepository& repository, const PublishedBranch& branch) {
  if (!branch.files.contains(record_file)) {
    return {};
  }
  const Json record = Json::parse(repository.read(branch.head, record_file), nullptr, false);
  if (!record.is_object() || record.value("format", Json()) != record_format ||
      !rank_of(record.value("release", ""))) {
    throw Error(fmt::format("cannot read {} on the branch {}", record_file, branch.name),
                {.hint = "use the kbuild that wrote it, or delete the file on the Hub"});
  }
  // A new branch starts with main's files.
  return record.value("branch", "") == branch.name ? record.value("release", "") : "";
}

}  // namespace

void require_final_version(const std::string& release) {
  if (!rank_of(release)) {
    throw UsageError(fmt::format("'{}' is not a final version", release),
                     {.hint = "write it like 1.2.0 or 1.2.0.post1"});
  }
}

FileSet release_record(const std::string& branch, const std::string& release) {
  if (release.empty()) {
    return {};
  }
  const Json record{{"format", record_format}, {"branch", branch}, {"release", release}};
  return {{record_file, Blob(to_text(record))}};
}

bool admits_release(HubRepository& repository, const PublishedBranch& branch,
                    const ReleaseTree& tree, const std::string& release, Gate& gate,
                    Reporter& reporter) {
  const std::string recorded = release.empty() ? "" : recorded_release(repository, branch);
  if (recorded.empty() || rank_of(recorded) < rank_of(release)) {
    return true;
  }
  if (rank_of(recorded) > rank_of(release)) {
    reporter.warning(
        fmt::format("the branch {} keeps release {}, which is higher than {}. If that number was a "
                    "mistake, delete {} from the branch and upload again",
                    branch.name, recorded, release, record_file));
    return false;
  }
  // The metadata holds a digest of all but the signature, which differs in each run.
  Strings differing = keys_of(tree.variants);
  std::erase_if(differing, [&](const std::string& name) {
    const auto published = branch.files.find(fmt::format("build/{}/{}", name, metadata_file));
    return published != branch.files.end() &&
           published->second.holds(tree.variants.at(name).files.at(std::string(metadata_file)));
  });
  if (!differing.empty()) {
    gate.refuse({.message = fmt::format("the branch {} has had release {}, and holds other builds",
                                        branch.name, recorded),
                 .lines = differing,
                 .remedy = "release these under a higher version"});
  }
  return true;
}

}  // namespace kbuild
