#include "scale/timings.hpp"

#include <fmt/format.h>

#include <cmath>

#include "spec/document.hpp"
#include "support/shallow_json.hpp"

namespace kbuild {
namespace {

constexpr int format_version = 1;
constexpr double longest_seconds = 1e7;

Timings timings_from(const Json& document) {
  Timings timings;
  for (const auto& [variant, sources] : document.at("seconds").get_ref<const Json::object_t&>()) {
    for (const auto& [source, seconds] : sources.get_ref<const Json::object_t&>()) {
      timings[{.variant = variant, .source = source}].seconds =
          std::clamp(seconds.get<double>(), 0.0, longest_seconds);
    }
  }
  using Peaks = std::map<std::string, decltype(Cost::peaks)>;
  Peaks peaks = document.value("peak_bytes", Peaks{});
  for (auto& [name, cost] : timings) {
    cost.peaks = peaks[name.source];
  }
  return timings;
}

Json to_json(const Timings& timings) {
  Json seconds = Json::object();
  // The largest of any variant. One for each would soon pass the limit on a file's size.
  std::map<std::string, Cost> by_source;
  for (const auto& [name, cost] : timings) {
    seconds[name.variant][name.source] = std::round(cost.seconds * 100) / 100;
    by_source[name.source].add(cost);
  }
  Json peaks = Json::object();
  for (const auto& [source, cost] : by_source) {
    peaks[source] = cost.peaks;
  }
  return {{"format", format_version}, {"seconds", seconds}, {"peak_bytes", peaks}};
}

void add_file(const fs::path& file, Timings& timings) {
  const std::string hint =
      "name another file, or delete this one and fill it with --record-timings";
  const SourceText content = read_source_text(file);
  // As mktemp and touch leave it: no compile has been timed yet.
  if (trim(content.text).empty()) {
    return;
  }
  try {
    const Json document = parse_shallow_json(content);
    if (document.at("format").get<int>() != format_version) {
      throw Error(fmt::format("this kbuild cannot read format {} of {}",
                              document.at("format").dump(), file.string()),
                  {.hint = "upgrade kbuild"});
    }
    Timings later = timings_from(document);
    later.merge(timings);
    timings = std::move(later);
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{} is not a file of timings", file.string()),
                {.detail = error.what(), .hint = hint});
  }
}

}  // namespace

Timings read_timings(const Strings& files) {
  Timings timings;
  for (const std::string& file : files) {
    add_file(file, timings);
  }
  return timings;
}

void require_timings_or_nothing(const fs::path& file) {
  if (Timings ignored; fs::exists(file)) {
    add_file(file, ignored);
  }
}

void record_timings(const fs::path& file, const Timings& timings) {
  Timings earlier = read_timings(fs::exists(file) ? Strings{file} : Strings{});
  std::set<std::string> measured;
  for (const auto& [name, cost] : timings) {
    measured.insert(name.source);
  }
  // Otherwise a peak could never fall.
  for (auto& [name, cost] : earlier) {
    if (measured.contains(name.source)) {
      cost.peaks.clear();
    }
  }
  Timings all = timings;
  all.merge(earlier);
  write_file_atomically(file, to_text(to_json(all)));
}

}  // namespace kbuild
