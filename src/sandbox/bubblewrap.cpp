
#include <fmt/format.h>

#include "sandbox/runners.hpp"

namespace kbuild {
namespace {

Command command_for(const fs::path& program, const Container& container) {
  Strings argv{program, "--unshare-all", "--unshare-user", "--die-with-parent"};
  append(argv, {"--uid", "1000", "--gid", "1000", "--hostname", "kbuild", "--cap-drop", "ALL"});
  append(argv, {"--proc", "/proc", "--dev", "/dev"});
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
  append(argv, container.argv);
  return {.argv = argv, .interactive = container.interactive};
}

std::string remedy_for(const std::string& output) {
  if (output.contains("uid map") || output.contains("RTM_NEWADDR")) {
    return "AppArmor restricts unprivileged user namespaces, as on Ubuntu 24.04. An administrator "
           "can lift that with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or "
           "give bwrap an AppArmor profile that allows `userns`";
  }
  if (output.contains("mount proc")) {
    return "this container masks parts of /proc. Start it with `--security-opt "
           "systempaths=unconfined` (Docker) or `--security-opt unmask=ALL` (Podman)";
  }
  return "bubblewrap needs unprivileged user namespaces. On a host, an administrator can allow "
         "them with `sysctl user.max_user_namespaces=15000` and, where it exists, `sysctl "
         "kernel.unprivileged_userns_clone=1`. Start a Docker container with `--security-opt "
         "seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
         "systempaths=unconfined`";
}

class Bubblewrap final : public ProbedRunner {
 public:
  explicit Bubblewrap(fs::path program) : program_(std::move(program)) {}

  std::string name() override { return runner_name(RunnerKind::bubblewrap); }

  ProcessResult run(const Container& container, const std::stop_token& stop,
                    const ProcessTick& on_tick) override {
    require_usable();
    return run_process(command_for(program_, container), stop, on_tick);
  }

 private:
  void probe() override {
    if (program_.empty()) {
      throw Error("bubblewrap (bwrap) is not installed",
                  {.hint = "install the package 'bubblewrap', or use tools/run"});
    }
    const Container container = probe_container(program_.parent_path());
    const std::string output = run_process(command_for(program_, container), {}).output;
    if (!output.contains("execvp " + container.argv.front())) {
      throw Error("this host does not let kbuild create its sandbox",
                  {.detail = fmt::format("{} said: {}", program_.string(), output),
                   .hint = remedy_for(output)});
    }
  }

  fs::path program_;
};

}  // namespace

std::unique_ptr<Runner> bubblewrap_runner(const RunnerSetting& setting) {
  return std::make_unique<Bubblewrap>(setting.bwrap);
}

}  // namespace kbuild
