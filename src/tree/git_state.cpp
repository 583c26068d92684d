#include "tree/git_state.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "toolchain/lock_file.hpp"
#include "tree/committed_project.hpp"
#include "tree/metadata.hpp"

namespace kbuild {
namespace {

constexpr const char* unknown_marker = "/provenance/kbuild/git";

// A pin that moved changes the build. A new one only means that the commit does not record it.
bool has_moved_pin(const std::optional<std::string>& lock, const Pins& pins, Reporter& reporter) {
  Pins committed;
  try {
    committed = lock ? parse_lock({.path = std::string(lock_file), .text = *lock}).pins : Pins{};
  } catch (const Error&) {
    return true;
  }
  const Strings differing = differing_layers(committed, pins);
  if (std::ranges::any_of(differing, [&](const auto& name) { return committed.contains(name); })) {
    return true;
  }
  if (!differing.empty()) {
    reporter.warning(
        "the pins in kbuild.lock are not committed yet; commit it, so that this "
        "revision always builds with the same toolchains");
  }
  return false;
}

std::optional<GitHead> open_head(const Host& host, const Project& project, const fs::path& top) {
  return GitHead::open(GitProgram(top, host.environment, host.stop),
                       top == project.root ? "" : project.root.lexically_relative(top));
}

const char* remark_on(Tracking tracking) {
  if (tracking == Tracking::ignored) {
    return " (git ignores it; `git add --force` takes it)";
  }
  return tracking == Tracking::untracked ? " (untracked)" : "";
}

}  // namespace

std::optional<GitState> read_git_state(const Host& host, const Project& project, const Pins& pins) {
  const auto top = find_work_tree(project.root, host.environment);
  if (!top) {
    return std::nullopt;
  }
  GitState state;
  GitComparison comparison;
  try {
    auto head = open_head(host, project, *top);
    if (!head) {
      return std::nullopt;
    }
    state.commit = head->commit();
    CommittedProject committed(host, project, *top, std::move(*head));
    comparison = committed.compare_inputs(false);
    if (has_moved_pin(committed.read(lock_file), pins, host.reporter)) {
      comparison.differing.emplace(lock_file);
    }
  } catch (const Error& error) {
    throw_if_stopped(host.stop);
    comparison.doubt = error.what();
  }
  state.unknown = comparison.differing.empty() && comparison.doubt;
  state.dirty = !comparison.differing.empty() || state.unknown;
  if (state.unknown) {
    host.reporter.warning(fmt::format(
        "cannot tell whether the sources are committed, so the build counts as dirty unless "
        "--kernel-sha names their commit: {}",
        comparison.doubt.value_or("")));
  }
  return state;
}

Strings uncommitted_inputs(const Host& host, const Project& project) {
  const auto top = find_work_tree(project.root, host.environment);
  auto head = top ? open_head(host, project, *top) : std::nullopt;
  if (!head) {
    return {};
  }
  CommittedProject committed(host, project, *top, std::move(*head));
  std::set<std::string> paths = committed.compare_inputs(true).differing;
  if (const auto lock = committed.read(lock_file);
      lock && *lock != read_file_or_empty(project.root / lock_file)) {
    paths.emplace(lock_file);
  }
  GitIndex index(project.root);
  Strings lines;
  for (const std::string& path : paths) {
    const Tracking tracking =
        fs::is_regular_file(project.root / path) ? index.status(path) : Tracking::tracked;
    lines.push_back(path + remark_on(tracking));
  }
  return lines;
}

void record_git_state(const GitState& state, Json& metadata) {
  if (!state.commit.empty()) {
    metadata["provenance"]["kernel"] = {{"commit", state.commit}, {"dirty", state.dirty}};
  }
  if (state.unknown) {
    metadata[Json::json_pointer(unknown_marker)] = "unknown";
  }
}

std::optional<GitState> recorded_git_state(const Json& metadata) {
  const auto at = [&](const char* pointer) { return value_at(metadata, pointer); };
  GitState state{.unknown = at(unknown_marker) == "unknown"};
  state.dirty = state.unknown || at("/provenance/kernel/dirty") == true;
  for (const char* pointer : {"/provenance/kernel/sha", "/provenance/kernel/commit"}) {
    if (at(pointer).is_string()) {
      state.commit = at(pointer);
    }
  }
  return state.commit.empty() && !state.unknown ? std::nullopt : std::optional(state);
}

}  // namespace kbuild
