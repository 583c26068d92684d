#include <fmt/format.h>

#include "commands.hpp"
#include "context.hpp"
#include "store/cache_upkeep.hpp"
#include "store/upkeep.hpp"
#include "support/quantity.hpp"

namespace kbuild {
namespace {

struct Arguments {
  std::string size;
  std::string age;
  bool imports = false;
  bool dry_run = false;
  bool repair = false;
};

// Cache entries are too many to list, so they are summed up.
Json describe(StoreItems items, std::vector<Strings>& rows) {
  const auto others = std::ranges::stable_partition(
      items, [](const StoreItem& item) { return item.kind == StoreItem::Kind::cache_entry; });
  const StoreItems entries(items.begin(), others.begin());
  Json listed = Json::array();
  for (const StoreItem& item : others) {
    const auto idle = std::chrono::duration_cast<std::chrono::seconds>(
        fs::file_time_type::clock::now() - item.last_used);
    listed.push_back({{"kind", item_kind_name(item.kind)},
                      {"name", item.name},
                      {"path", item.path},
                      {"bytes", item.bytes},
                      {"idle_seconds", idle.count()}});
    rows.push_back({item_kind_name(item.kind), item.name, format_bytes(item.bytes),
                    fmt::format("unused for {} days", idle / std::chrono::days(1))});
  }
  rows.push_back({"cache", count_of(entries.size(), "result"), format_bytes(total_bytes(entries))});
  rows.push_back({"total", "", format_bytes(total_bytes(items))});
  return {{"items", listed},
          {"cache", {{"entries", entries.size()}, {"bytes", total_bytes(entries)}}},
          {"bytes", total_bytes(items)}};
}

int info(const Context& context) {
  std::vector<Strings> rows;
  Json result = describe(list_store(context.paths), rows);
  const std::uint64_t limit = cache_size_limit(context.host.environment);
  result["path"] = context.paths.home;
  result["cache"].update({{"path", context.paths.cache}, {"limit_bytes", limit}});
  context.print(
      result, fmt::format("store: {}\ncache: {}, kept within {}\n\n{}", context.paths.home.string(),
                          context.paths.cache.string(), format_bytes(limit), format_table(rows)));
  return 0;
}

int collect(const Context& context, const Arguments& arguments) {
  Retention retention{.keeps_imports = !arguments.imports};
  if (!arguments.size.empty()) {
    retention.size = parse_size(arguments.size, "--max-size");
  }
  if (!arguments.age.empty() || arguments.size.empty()) {
    retention.age = parse_age(arguments.age.empty() ? "30d" : arguments.age, "--max-age");
  }
  const Collection collection = collect_garbage(context.paths, retention, arguments.dry_run);
  Strings in_use;
  for (const StoreItem& item : collection.in_use) {
    in_use.push_back(item.name);
  }
  if (!in_use.empty()) {
    context.host.reporter.notice("kept, since a build uses them: " + join(in_use, ", "));
  }
  std::vector<Strings> rows;
  const Json removed = describe(collection.removed, rows);
  context.print({{"removed", removed}, {"in_use", in_use}, {"dry_run", arguments.dry_run}},
                (arguments.dry_run ? "would remove:\n" : "removed:\n") + format_table(rows));
  return 0;
}

int verify(const Context& context, const Arguments& arguments) {
  const std::vector<Damage> found =
      verify_store(context.paths, arguments.repair, context.host.stop);
  Json damaged = Json::array();
  std::vector<Strings> rows;
  for (const auto& [name, path, removed] : found) {
    damaged.push_back({{"name", name}, {"path", path}, {"repaired", removed}});
    rows.push_back({removed ? "removed" : "damaged", name, path});
  }
  const bool sound = std::ranges::all_of(found, &Damage::removed);
  if (!sound) {
    context.host.reporter.notice(arguments.repair
                                     ? "hint: a build uses these; run this again when it has ended"
                                     : "hint: --repair removes these, and builds make them anew");
  }
  context.print({{"ok", sound}, {"damaged", damaged}},
                found.empty() ? "nothing is damaged\n" : format_table(rows));
  return sound ? 0 : 1;
}

}  // namespace

void add_store(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine group = root.subcommand("store", "Show, check and trim toolchains and the cache");

  CommandLine showing = group.subcommand("info", "Show what the store holds");
  showing.json_flag();
  showing.on_run(info);

  CommandLine checking = group.subcommand("verify", "Hash every layer and cache entry");
  checking.flag("--repair", arguments->repair, "Remove the damaged ones");
  checking.json_flag();
  checking.on_run([arguments](Context& context) { return verify(context, *arguments); });

  CommandLine trimming = group.subcommand("gc", "Remove what has gone unused the longest");
  trimming.option("--max-size", "SIZE", arguments->size, "Keep this much at most, such as 10G");
  trimming.option("--max-age", "AGE", arguments->age,
                  "Keep what was used within this time (default without --max-size: 30d)");
  trimming.flag("--imports", arguments->imports, "Imported SDKs may go too");
  trimming.flag("--dry-run", arguments->dry_run, "Only say what would go");
  trimming.json_flag();
  trimming.on_run([arguments](Context& context) { return collect(context, *arguments); });
}

}  // namespace kbuild
