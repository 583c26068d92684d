#include "release/source_record.hpp"

#include "tree/metadata.hpp"

namespace kbuild {

SourceRecord SourceRecord::read(const Json& metadata, std::string_view provenance) {
  const Json hash = value_at(Json::parse(provenance, nullptr, false),
                             "/predicate/buildDefinition/externalParameters/sources");
  return {.sources = hash.is_string() ? std::optional(hash.get<std::string>()) : std::nullopt,
          .git = recorded_git_state(metadata)};
}

bool SourceRecord::agrees_with(const SourceRecord& other) const {
  if (sources && other.sources) {
    return sources == other.sources;
  }
  if (has_commit() && other.has_commit()) {
    return git.value().commit == other.git.value().commit &&
           git.value().dirty == other.git.value().dirty;
  }
  return !is_known() && !other.is_known();
}

std::string SourceRecord::text() const {
  constexpr std::size_t digits = 12;
  Strings parts;
  if (sources) {
    parts.push_back("sources " + sources->substr(0, digits));
  }
  if (git && !git->commit.empty()) {
    parts.push_back("commit " + git->commit.substr(0, digits) + (git->dirty ? " (dirty)" : ""));
  }
  return parts.empty() ? "no record of its sources" : join(parts, ", ");
}

}  // namespace kbuild
