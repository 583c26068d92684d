#include "session/request.hpp"

#include "support/resources.hpp"

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(kbuild::Json& json, const std::optional<Value>& value) {
    json = value ? kbuild::Json(*value) : kbuild::Json();
  }
  static void from_json(const kbuild::Json& json, std::optional<Value>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.get<Value>());
  }
};

template <>
struct nlohmann::adl_serializer<kbuild::GpuArchs> {
  static void to_json(kbuild::Json& json, const kbuild::GpuArchs& archs) {
    json = kbuild::join(texts_of(archs), ",");
  }
  static void from_json(const kbuild::Json& json, kbuild::GpuArchs& archs) {
    archs = kbuild::parse_arch_list(json.get<std::string>());
  }
};

template <>
struct nlohmann::adl_serializer<const kbuild::Machine*> {
  static void to_json(kbuild::Json& json, const kbuild::Machine* machine) { json = machine->cpu; }
  static void from_json(const kbuild::Json& json, const kbuild::Machine*& machine) {
    machine = &kbuild::require_machine(json.get<std::string>());
  }
};

namespace kbuild {

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by their arguments' namespace
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Selection, patterns, backends, platforms, archs, pythons, quick,
                                   all)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GenerateOptions, debug, lineinfo, sanitize, dev, unique_id,
                                   recorded)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProjectRequest, folder, selection, for_python, options,
                                   untracked, keep_temps, offline, locked, newest_catalog)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GitState, commit, dirty, unknown)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resources, cores, memory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoteCacheRequest, location, read_only)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShardRequest, index, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SlurmResources, partition, account, time, cores, memory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SlurmRequest, shards, resources, runner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CompileName, variant, source)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cost, seconds, peaks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BuildRequest, project, out, git, limits, no_cache, plain,
                                   explain, keep_going, remote_cache, shard, slurm, timings,
                                   timings_file, trace_file)
// NOLINTEND(misc-use-internal-linkage)

std::string serialize(const BuildRequest& request) {
  return to_text({{"kbuild", kbuild_version()}, {"request", request}});
}

BuildRequest deserialize_request(const std::string& text) {
  try {
    const Json document = Json::parse(text);
    if (document.at("kbuild").get<std::string>() != kbuild_version()) {
      throw Error("this request is from another release of kbuild",
                  {.hint = "start the build again"});
    }
    return document.at("request").get<BuildRequest>();
  } catch (const Json::exception& error) {
    throw Error("this is no request that kbuild wrote", {.detail = error.what()});
  }
}

}  // namespace kbuild
