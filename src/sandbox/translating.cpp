#include <fmt/format.h>

#include <csignal>

#include "sandbox/runners.hpp"

namespace kbuild {
namespace {

// What the supervisor enforces.
enum class Confinement : std::uint8_t { landlock, pinned_only, filter, none };
constexpr EnumNames<Confinement, 4> confinement_name{{"landlock", "pinned-only", "filter", "none"}};

// The supervisor's arguments, and the folder that stands for the container's root. That holds only
// links and the places of mounts, as bubblewrap's does.
class Root {
 public:
  Root(TempDir scratch, const Container& container)
      : scratch_(std::move(scratch)), root_(fs::canonical(scratch_.path()) / "root") {
    fs::create_directory(root_);
    add("--ro-bind", root_, "/");
    add_system_files();
    for (const Mount& mount : container.mounts) {
      const char* read_only = mount.is_pinned ? "--pinned" : "--ro-bind";
      add(mount.writable ? "--bind" : read_only, fs::canonical(mount.host), mount.inside);
    }
    for (const auto& [link, target] : container.links) {
      fs::create_symlink(target, prepared(link));
    }
  }

  const Strings& arguments() const { return arguments_; }

 private:
  void add_system_files() {
    add("--own-process", "/proc/self", "/proc/self");
    for (const auto& [option, path] : {std::pair("--ro-bind", "/proc/cpuinfo"),
                                       {"--ro-bind", "/proc/meminfo"},
                                       {"--ro-bind", "/proc/stat"},
                                       {"--device", "/dev/full"},
                                       {"--device", "/dev/null"},
                                       {"--device", "/dev/random"},
                                       {"--device", "/dev/tty"},
                                       {"--device", "/dev/urandom"},
                                       {"--device", "/dev/zero"}}) {
      if (fs::exists(path)) {
        add(option, path, path);
      }
    }
    for (const auto& [name, target] :
         {std::pair("fd", ""), {"stdin", "/0"}, {"stdout", "/1"}, {"stderr", "/2"}}) {
      fs::create_symlink(fmt::format("/proc/self/fd{}", target), root_ / "dev" / name);
    }
    fs::create_directory(root_.parent_path() / "shm");
    add("--bind", root_.parent_path() / "shm", "/dev/shm");
  }

  fs::path prepared(const std::string& inside) const {
    fs::path place = root_ / fs::path(inside).relative_path();
    fs::create_directories(place.parent_path());
    return place;
  }

  void add(const std::string& option, const fs::path& host, const std::string& inside) {
    append(arguments_, {option, host, inside});
    if (fs::is_directory(host)) {
      fs::create_directory(prepared(inside));
    } else {
      write_file(prepared(inside), "");
    }
  }

  TempDir scratch_;
  fs::path root_;
  Strings arguments_;
};

// Gives a command the sandbox's paths by translating them, so it needs no namespace.
class Translating final : public ProbedRunner {
 public:
  Translating(RunnerKind kind, RunnerSetting setting) : kind_(kind), setting_(std::move(setting)) {}

  std::string name() override { return runner_name(kind_); }
  bool is_sandbox() const override { return kind_ != RunnerKind::none; }

  std::string shortfall() override {
    require_usable();
    return confinement_ == Confinement::pinned_only
               ? "this kernel has no Landlock, so builds run only the pinned programs"
               : "";
  }

  void require_fit_for(const std::string& script) override {
    if (!shortfall().empty()) {
      throw Error(fmt::format("this kernel has no Landlock, so kbuild cannot confine {}", script),
                  {.hint = "if you trust the project, pass `--runner none` or set "
                           "KBUILD_RUNNER=none"});
    }
  }

  ProcessResult run(const Container& container, const std::stop_token& stop,
                    const ProcessTick& on_tick) override {
    require_usable();
    const Root root(setting_.store.scratch(), container);
    const Command command = command_for(container, root.arguments());
    if (container.interactive) {
      return run_process(command, stop);
    }
    // Asked to end, the supervisor also finds the processes that have left its group.
    ProcessResult result = run_process(command, {}, [&](pid_t supervisor) {
      if (on_tick) {
        on_tick(supervisor);
      }
      if (stop.stop_requested()) {
        kill(supervisor, SIGTERM);
      }
    });
    throw_if_stopped(stop);
    return result;
  }

 private:
  Command command_for(const Container& container, const Strings& mounts) const {
    // In a shell, it is the user who says what runs.
    const Confinement confinement =
        container.interactive && confinement_ == Confinement::pinned_only ? Confinement::filter
                                                                          : confinement_;
    Command command{
        .argv = {setting_.supervisor, confinement_name(confinement), container.working_folder},
        .environment = container.environment,
        .interactive = container.interactive};
    command.environment["PWD"] = container.working_folder;
    append(command.argv, mounts);
    command.argv.emplace_back("--");
    append(command.argv, container.argv);
    return command;
  }

  void probe() override {
    if (setting_.bundled_supervisor.empty()) {
      throw Error("kbuild-supervisor is missing", {.hint = "install kbuild again"});
    }
    if (kind_ == RunnerKind::none) {
      setting_.reporter.warning("there is no sandbox: the compilers can read and write this host");
      return;
    }
    confinement_ =
        landlock_version(setting_) > 0 ? Confinement::landlock : Confinement::pinned_only;
    // There may be no toolchain yet, so the supervisor stands in for a command.
    const ProcessResult result = run_process(
        command_for({.argv = {"/kbuild-supervisor", "--print-folder"}},
                    {"--pinned", fs::canonical(setting_.bundled_supervisor).parent_path(), "/"}),
        {});
    if (result.output != "/\n") {
      throw Error("the runner seccomp does not work on this host",
                  {.detail = fmt::format("kbuild-supervisor ended with status {}: {}",
                                         result.status, result.output),
                   .hint = "if you trust the project, set KBUILD_RUNNER=none to build without a "
                           "sandbox"});
    }
  }

  RunnerKind kind_;
  RunnerSetting setting_;
  Confinement confinement_ = Confinement::none;
};

}  // namespace

std::uint64_t landlock_version(const RunnerSetting& setting) {
  if (setting.supervisor.empty()) {
    return 0;
  }
  const Command query{.argv = {setting.supervisor, "--landlock-version"}};
  return parse_unsigned(trim(run_process(query, {}).output)).value_or(0);
}

std::unique_ptr<Runner> translating_runner(RunnerKind kind, const RunnerSetting& setting) {
  return std::make_unique<Translating>(kind, setting);
}

}  // namespace kbuild
