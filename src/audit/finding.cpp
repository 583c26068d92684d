#include "audit/finding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "support/resources.hpp"

namespace kbuild {
namespace {

Node remedies() { return parse_resource("catalog/checks.toml"); }

const std::string& remedy_for(const Finding& finding, const Node& table) {
  const Node* other =
      finding.without_torch ? table.require("without-torch").find(finding.check) : nullptr;
  return (other != nullptr ? *other : table.require(finding.check)).text();
}

}  // namespace

std::string Finding::place() const {
  const std::string path = (file.empty() ? folder : folder / file).lexically_normal();
  return line > 0 ? fmt::format("{}:{}", path, line) : path;
}

bool has_errors(const Findings& findings) {
  return std::ranges::contains(findings, Severity::error, &Finding::severity);
}

void require_known_checks(const std::vector<IgnoredCheck>& ignored) {
  const Node table = remedies();
  Strings names;
  for (const Node& entry : table.entries()) {
    if (entry.kind == Node::Kind::text) {
      names.push_back(entry.key);
    }
  }
  for (const IgnoredCheck& entry : ignored) {
    if (!contains(names, entry.name.text)) {
      throw Error(fmt::format("there is no check '{}'", entry.name.text),
                  {.where = entry.name.where, .hint = suggest(entry.name.text, names)});
    }
  }
}

Findings without_ignored(Findings findings, const std::vector<IgnoredCheck>& ignored) {
  for (const IgnoredCheck& entry : ignored) {
    std::erase_if(findings, [&](const Finding& finding) {
      return finding.check == entry.name.text &&
             (entry.files.empty() || std::ranges::any_of(entry.files, [&](const auto& pattern) {
                return glob_matches(pattern + "/**", finding.file);
              }));
    });
  }
  return findings;
}

std::string describe(const Findings& findings, std::size_t limit) {
  const Node table = remedies();
  std::string text;
  for (const Node& check : table.entries()) {
    Findings group = findings;
    std::erase_if(group, [&](const Finding& finding) { return finding.check != check.key; });
    std::ranges::stable_sort(group, std::greater(), &Finding::severity);
    for (std::size_t i = 0; i < std::min(limit, group.size()); ++i) {
      text += fmt::format("{}: {}: {} [{}]\n", group[i].place(), severity_name(group[i].severity),
                          group[i].message, check.key);
    }
    // Nothing is dropped in silence, so each of these is named.
    if (group.size() > limit && check.key == "unshipped-file") {
      Strings rest;
      std::ranges::transform(group | std::views::drop(limit), std::back_inserter(rest),
                             &Finding::place);
      text += fmt::format("  and {} more: {}\n", rest.size(), join(rest, ", "));
    } else if (group.size() > limit) {
      text += fmt::format("  and {} more, which `kbuild check` lists\n", group.size() - limit);
    }
    if (!group.empty()) {
      text += fmt::format("  hint: {}\n", remedy_for(group.front(), table));
    }
  }
  return text;
}

void report_findings(const Findings& findings, Reporter& reporter) {
  if (!findings.empty()) {
    reporter.notice(std::string(trim(describe(findings, has_errors(findings) ? 20 : 3))));
  }
}

Json to_json(const Findings& findings) {
  const Node table = remedies();
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"check", finding.check},
                    {"severity", severity_name(finding.severity)},
                    {"message", finding.message},
                    {"file", Finding{.file = finding.file, .folder = finding.folder}.place()},
                    {"line", finding.line > 0 ? Json(finding.line) : Json()},
                    {"hint", remedy_for(finding, table)}});
  }
  return list;
}

}  // namespace kbuild
