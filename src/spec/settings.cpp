#include "spec/settings.hpp"

#include <fmt/format.h>

#include "spec/component.hpp"
#include "spec/secrets.hpp"
#include "support/git_url.hpp"

namespace kbuild {
namespace {

Entry read_entry(const Node& node) { return {.text = node.text_or_number(), .where = node.where}; }

// Checks, toolkits and variants are all named in lower case.
Entry read_name(const Node& node) { return {.text = to_lower(node.text()), .where = node.where}; }

const std::string& read_matching(const Node& node, const char* pattern, std::string_view what,
                                 const std::string& hint) {
  if (!match(node.text(), pattern)) {
    node.reject(fmt::format("'{}' is not {}", node.text(), what), hint);
  }
  return node.text();
}

const std::string& read_url(const Node& node, bool (*is_valid)(const std::string&),
                            std::string_view what, const std::string& hint) {
  if (!is_valid(node.text())) {
    node.reject(fmt::format("'{}' is not {}", node.text(), what), hint);
  }
  return node.text();
}

HeaderDependency read_dependency(const Node& table) {
  if (!match(table.key, "[A-Za-z0-9][-A-Za-z0-9_]{0,63}")) {
    table.reject_key(fmt::format("'{}' cannot name a dependency", table.key),
                     "use letters, digits, '-' and '_'");
  }
  table.allow_only(
      {"git", "commit", "submodules", "url", "sha256", "include", "backends", "license"});
  HeaderDependency dependency{.name = table.key};
  const bool from_git = table.find("git") != nullptr;
  for (const std::string& key :
       from_git ? Strings{"url", "sha256"} : Strings{"commit", "submodules"}) {
    if (const Node* stray = table.find(key)) {
      stray->reject_key(fmt::format("'{}' does not belong here", key),
                        "give either 'git' and 'commit', or 'url' and 'sha256'");
    }
  }
  if (from_git) {
    dependency.url = read_url(table.require("git"), is_git_url, "a git URL",
                              "write it like https://github.com/owner/name or git@host:owner/name; "
                              "git's insteadOf setting can redirect it to a local clone");
    if (const Node* submodules = table.find("submodules")) {
      dependency.submodules = submodules->boolean();
    }
    dependency.commit =
        to_lower(read_matching(table.require("commit"), "[0-9a-fA-F]{40}", "a whole commit id",
                               "give all 40 digits: a tag or a branch can move"));
  } else {
    const auto is_http = [](const std::string& url) {
      return match(url, "https?://[^ ]+").has_value();
    };
    dependency.url = read_url(table.require("url"), is_http, "an http or https URL",
                              "give the address of a tar, zip or RPM file");
    dependency.sha256 =
        Digest::from_hex(read_matching(table.require("sha256"), "[0-9a-fA-F]{64}", "a SHA-256",
                                       "give the 64 digits that sha256sum prints"));
  }
  for (const Node& item : table.items_at("include")) {
    read_matching(item, "[-A-Za-z0-9_.+/]+", "a plain path", "use letters, digits and -_.+/");
    dependency.includes.push_back(read_path(item));
  }
  if (dependency.includes.empty()) {
    dependency.includes = {"include"};
  }
  for (const Node& item : table.items_at("backends")) {
    dependency.backends.push_back(item.choice(backend_name, "backend"));
  }
  dependency.license = table.text_at("license").value_or("");
  return dependency;
}

OwnToolchain read_toolchain(const Node& table) {
  table.allow_only({"torch", "compute"});
  OwnToolchain toolchain{.compute = read_entry(table.require("compute"))};
  if (const Node* torch = table.find("torch")) {
    toolchain.torch = read_entry(*torch);
  }
  return toolchain;
}

IgnoredCheck read_ignored_check(const Node& table) {
  table.allow_only({"name", "files", "reason"});
  IgnoredCheck check{.name = read_name(table.require("name")),
                     .reason = table.require("reason").text()};
  if (trim(check.reason).empty()) {
    table.require("reason").reject("a check is switched off only with a reason",
                                   "say why its findings do not apply");
  }
  for (const Node& item : table.items_at("files")) {
    check.files.push_back(read_path(item));
  }
  return check;
}

Machines read_platforms(const Node& table) {
  Machines platforms;
  for (const Node& item : table.items_at("platforms")) {
    append_missing(platforms, {&require_machine(item.text(), item.where)});
  }
  if (const Node* list = table.find("platforms"); list != nullptr && platforms.empty()) {
    list->reject("this list names no platform", "name one, or remove the key");
  }
  return platforms;
}

void read_tables(const Node& document, Settings& settings) {
  const auto add = [&](const Node& table, const Strings& keys) {
    table.allow_only(keys);
    settings.tables.push_back({.table = {.text = table.path, .where = table.key_where},
                               .c_flags = read_flags(table, "c-flags"),
                               .platforms = read_platforms(table)});
  };
  for (const Node& table : document.table_at("kernel").entries()) {
    add(table, {"c-flags", "platforms"});
  }
  for (const char* name : {"torch", "tvm-ffi"}) {
    if (const Node* table = document.find(name)) {
      add(*table, {"c-flags"});
    }
  }
  if (const Node* library = document.find("library")) {
    add(*library, {"c-flags", "file-name"});
    if (const Node* name = library->find("file-name")) {
      settings.library_file = read_matching(
          *name, R"(([A-Za-z0-9_][-.+]?|\{(module|toolkit|backend|version)\}[-.+]?){1,100}\.so)",
          "a library's file name",
          "end it in .so, and use letters, digits, -_.+ and {module}, {toolkit}, {backend} or "
          "{version}");
    }
  }
}

}  // namespace

Settings read_settings(const Node& document) {
  if (const Node* version = document.find("version");
      version != nullptr && version->number() != 1) {
    version->reject(
        fmt::format("this kbuild cannot read version {} of {}", version->number(), settings_file),
        "upgrade kbuild, or write version = 1");
  }
  document.allow_only({"version", "variants", "dependency", "toolchain", "ptxas", "test", "check",
                       "kernel", "library", "torch", "tvm-ffi"});
  reject_secrets(document);
  Settings settings;
  read_tables(document, settings);

  const Node& variants = document.table_at("variants");
  variants.allow_only({"include", "exclude", "platforms"});
  settings.platforms = read_platforms(variants);
  for (const Node& item : variants.items_at("include")) {
    settings.include_variants.push_back(read_name(item));
  }
  for (const Node& item : variants.items_at("exclude")) {
    settings.exclude_variants.push_back(read_name(item));
  }
  for (const Node& table : document.table_at("dependency").entries()) {
    settings.dependencies.push_back(read_dependency(table));
  }
  for (const Node& table : document.items_at("toolchain")) {
    settings.toolchains.push_back(read_toolchain(table));
  }
  for (const Node& entry : document.table_at("ptxas").entries()) {
    settings.ptxas.push_back({.toolkit = {.text = to_lower(entry.key), .where = entry.key_where},
                              .replacement = read_name(entry)});
  }
  const Node& test = document.table_at("test");
  test.allow_only({"depends"});
  for (const Node& item : test.items_at("depends")) {
    // Names and versions alone: an option, a path or a URL could make pip run code on the host.
    settings.test_depends.push_back(read_matching(
        item,
        R"([A-Za-z0-9][-A-Za-z0-9_.]*(\[[-a-z0-9_,]+\])?( *[<>=!~][-<>=!~A-Za-z0-9_.*+, ]+)?)",
        "a package requirement", R"(write it like "einops" or "numpy>=2")"));
  }
  document.table_at("check").allow_only({"ignore"});
  for (const Node& table : document.table_at("check").items_at("ignore")) {
    settings.ignored_checks.push_back(read_ignored_check(table));
  }
  return settings;
}

}  // namespace kbuild
