#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "sandbox/runners.hpp"

namespace kbuild {
namespace {

// Where a container masks a part of its /proc, the kernel mounts no new one. The container's own
// serves then, and Landlock keeps a command from reading about other processes in it.
enum class Proc : std::uint8_t { own, bound, bound_and_hidden };

constexpr const char* supervisor_inside = "/dev/.kbuild-supervisor";

Command command_for(const RunnerSetting& setting, Proc proc, const Container& container) {
  Strings argv{setting.bwrap, "--unshare-all", "--unshare-user", "--die-with-parent"};
  append(argv, {"--uid", "1000", "--gid", "1000", "--hostname", "kbuild", "--cap-drop", "ALL"});
  append(argv,
         proc == Proc::own ? Strings{"--proc", "/proc"} : Strings{"--ro-bind", "/proc", "/proc"});
  append(argv, {"--dev", "/dev"});
  if (proc == Proc::bound_and_hidden) {
    append(argv, {"--ro-bind", setting.bundled_supervisor, supervisor_inside});
  }
  if (!container.interactive) {
    // Without a reaper in between, the command's use of memory is reported to kbuild.
    append(argv, {"--new-session", "--as-pid-1"});
  }
  for (const Mount& mount : container.mounts) {
    append(argv, {mount.writable ? "--bind" : "--ro-bind", mount.host, mount.inside});
  }
  for (const auto& [link, target] : container.links) {
    append(argv, {"--symlink", target, link});
  }
  for (const auto& [name, value] : container.environment) {
    append(argv, {"--setenv", name, value});
  }
  append(argv, {"--remount-ro", "/", "--chdir", container.working_folder, "--"});
  if (proc == Proc::bound_and_hidden) {
    append(argv, {supervisor_inside, "--hide-proc"});
  }
  append(argv, container.argv);
  return {.argv = argv, .interactive = container.interactive};
}

// bwrap hands its command every descriptor that it gets, and so the files of kbuild's caller.
void keep_inherited_files_back() {
  std::error_code no_proc;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", no_proc)) {
    if (const int number = std::stoi(entry.path().filename()); number > STDERR_FILENO) {
      fcntl(number, F_SETFD, FD_CLOEXEC);
    }
  }
}

std::string remedy_for(const std::string& output) {
  if (output.contains("uid map") || output.contains("RTM_NEWADDR")) {
    return "AppArmor restricts unprivileged user namespaces, as on Ubuntu 24.04. An administrator "
           "can lift that with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or "
           "give bwrap an AppArmor profile that allows `userns`";
  }
  return "Bubblewrap needs unprivileged user namespaces. On a host, an administrator can allow "
         "them with `sysctl user.max_user_namespaces=15000` and, where it exists, `sysctl "
         "kernel.unprivileged_userns_clone=1`. Start a Docker container with `--security-opt "
         "seccomp=unconfined --security-opt apparmor=unconfined`";
}

class Bubblewrap final : public ProbedRunner {
 public:
  explicit Bubblewrap(RunnerSetting setting) : setting_(std::move(setting)) {}

  std::string name() override { return runner_name(RunnerKind::bubblewrap); }

  std::string shortfall() override {
    require_usable();
    return proc_ == Proc::bound ? "this container masks a part of /proc, so a command can read "
                                  "the command lines of its other processes"
                                : "";
  }

  ProcessResult run(const Container& container, const std::stop_token& stop,
                    const ProcessTick& on_tick) override {
    require_usable();
    return run_process(command_for(setting_, proc_, container), stop, on_tick);
  }

 private:
  void probe() override {
    if (setting_.bwrap.empty()) {
      throw Error("bubblewrap (bwrap) is not installed",
                  {.hint = "install the package 'bubblewrap', or use tools/run"});
    }
    keep_inherited_files_back();
    const Container container = probe_container(setting_.bwrap.parent_path());
    std::string output = run_process(command_for(setting_, proc_, container), {}).output;
    if (output.contains("mount proc")) {
      // The first version of Landlock would also forbid moving a file to another folder.
      proc_ = landlock_version(setting_) >= 2 ? Proc::bound_and_hidden : Proc::bound;
      output = run_process(command_for(setting_, proc_, container), {}).output;
    }
    if (!output.contains("execvp " + container.argv.front())) {
      throw Error("this host does not let kbuild create its sandbox",
                  {.detail = fmt::format("{} said: {}", setting_.bwrap.string(), output),
                   .hint = "`--runner auto` does without bubblewrap. " + remedy_for(output)});
    }
  }

  RunnerSetting setting_;
  Proc proc_ = Proc::own;
};

}  // namespace

std::unique_ptr<Runner> bubblewrap_runner(const RunnerSetting& setting) {
  return std::make_unique<Bubblewrap>(setting);
}

}  // namespace kbuild
