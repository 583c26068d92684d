"""Corners in which a runner without namespaces could differ from bubblewrap, or let go."""

import contextlib
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    CUDA,
    KBUILD,
    PLAIN,
    ROCM,
    ROOT,
    environment_with,
    gpu_source,
    kernel,
    run,
    wait_until,
)
from locked_down import locked_down

RUNNERS = ["seccomp", "none"]

# Makes a call through the loader's own function, so nothing translates it.
RAW_CALL = """
import ctypes as c, os, sys
def call(number, *arguments):
    function = c.CFUNCTYPE(c.c_long, c.c_long, c.c_void_p)(int(sys.argv[1]))
    return function(number, (c.c_long * 6)(*arguments))
"""

THREADS = """
#include <pthread.h>
#include <unistd.h>
int main() {
  alarm(20);
  pthread_t thread;
  pthread_create(&thread, 0, [](void*) -> void* { for (;;) pause(); }, 0);
  usleep(50000);
  return setuid(getuid()) || pthread_cancel(thread) || pthread_join(thread, 0);
}
"""

SPAWN = """
import mmap, os
below = [mmap.mmap(-1, 1 << 16) for _ in range(64)]
open("/tmp/inner", "w").write('#!/bin/sh\\necho $# $V7999')
open("/tmp/outer", "w").write("#!/tmp/inner\\n")
os.chmod("/tmp/inner", 0o755), os.chmod("/tmp/outer", 0o755)
child = os.posix_spawn("/tmp/outer", ["x"] * 20000, {f"V{n}": "v" for n in range(8000)})
assert os.waitpid(child, 0)[1] == 0 and not any(any(block[:]) for block in below)
"""


def library(project, source="", **keys):
    return project.library(kernel("k", "cpu", ["k.cpp"], **keys), {"k.cpp": source})


def shell(runner, *command):
    return "shell", "--variant", PLAIN, "--runner", runner, "--", *command


def without_landlock(project, *arguments, **options):
    """PATH has no container engine."""
    env = {**project.env, "PATH": ""}
    return run(*locked_down("landlock"), KBUILD, *arguments, env=env, cwd=project.path, **options)


def raw_call_address(layers):
    (nm,) = layers["gcc-14"].glob("bin/x86_64-*-gnu-nm")
    lines = run(nm, "-C", ROOT / "build/libexec/kbuild/kbuild-loader").stdout.splitlines()
    return next(str(int(line.split()[0], 16)) for line in lines if "::raw_call(" in line)


def is_running(pid):
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def test_a_hosts_file_cannot_be_opened_for_neither_reading_nor_writing(project, layers, tmp_path):
    """Landlock has no right for that, and such a descriptor can lock a file or set a terminal."""
    (tmp_path / "secret").touch()
    code = RAW_CALL + "name = c.create_string_buffer(sys.argv[2].encode())\n"
    code += "print(call(257, -100, c.addressof(name), 3))"
    command = shell("seccomp", "python", "-c", code, raw_call_address(layers), tmp_path / "secret")
    assert library(project).kbuild(*command).stdout == "-13\n"


@pytest.mark.parametrize(
    "runner", [pytest.param("bubblewrap", marks=pytest.mark.needs_namespaces), "seccomp"]
)
def test_the_callers_open_files_stay_outside(project, tmp_path, runner):
    with (tmp_path / "secret").open("w") as file:
        command = shell(runner, "python", "-c", f"import os; os.write({file.fileno()}, b'x')")
        assert "Bad file descriptor" in library(project).fail(*command, pass_fds=[file.fileno()])


def test_a_terminal_cannot_be_made_to_signal_its_other_processes(project):
    code = "import fcntl, os; fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)"
    assert "PermissionError" in library(project).fail(*shell("seccomp", "python", "-c", code))


def test_a_script_cannot_end_its_supervisor_through_the_lifeline(project, layers):
    code = RAW_CALL + (
        "import time\n"
        "ready, told = os.pipe()\n"
        "if not os.fork():\n"
        "    os.setsid(); open('daemon', 'w').write(str(os.getpid())); os.write(told, b'x')\n"
        "    os.close(1); os.close(2); time.sleep(60)\n"
        "os.read(ready, 1)\n"
        "name = c.create_string_buffer(b'/proc/self/fd/251')\n"
        "os.write(call(257, -100, c.addressof(name), os.O_WRONLY), b'x')\n"
    )
    # As kbuild starts it for a build, in a session of its own.
    mounts = ["--ro-bind", project.path, "/", "--bind", project.path, "/work"]
    mounts += ["--ro-bind", layers["base"].resolve(), "/opt/kbuild/base"]
    (project.path / "opt/kbuild").mkdir(parents=True)
    (project.path / "lib64").symlink_to("/opt/kbuild/base/x86_64-conda-linux-gnu/sysroot/lib64")
    supervisor = [ROOT / "build/libexec/kbuild/kbuild-supervisor", "landlock"]
    python = ["/opt/kbuild/base/bin/python", "-c", code, raw_call_address(layers)]
    argv = [*supervisor, "/work", *mounts, "--", *python]
    variables = {"LD_LIBRARY_PATH": "/opt/kbuild/base/lib"}
    status = subprocess.run(argv, env=variables, start_new_session=True, check=False).returncode
    daemon = int((project.path / "daemon").read_text())
    if survived := is_running(daemon):
        os.kill(daemon, signal.SIGKILL)
    assert status >= 0 and not survived


@pytest.mark.parametrize("runner", RUNNERS)
def test_no_process_outlives_a_killed_supervisor(project, runner):
    code = """if True:
        import json, os, subprocess
        ways = [{}, {"process_group": 0}, {"start_new_session": True}]
        children = [subprocess.Popen(["sleep", "400"], **way) for way in ways]
        print(json.dumps([os.getppid(), os.getpid(), *(one.pid for one in children)]), flush=True)
        children[0].wait()
    """
    with library(project).start(*shell(runner, "python", "-c", code)) as job:
        supervisor, *others = json.loads(job.stdout.readline())
        wait_until(lambda: all(map(is_running, others)))
        os.kill(supervisor, signal.SIGKILL)
        job.wait()
        try:
            wait_until(lambda: not any(map(is_running, others)))
        finally:
            for pid in filter(is_running, others):
                os.kill(pid, signal.SIGKILL)


def test_threads_can_be_cancelled_and_follow_setuid(project):
    library(project, THREADS).kbuild(
        *shell("seccomp", "sh", "-c", "$CXX -pthread k.cpp && ./a.out")
    )


def test_long_lists_fit_the_stack_that_posix_spawn_gives(project):
    assert library(project).kbuild(*shell("seccomp", "python", "-c", SPAWN)).stdout == "20000 v\n"


def test_a_file_without_a_name_is_read_from_its_start(project):
    code = "import tempfile; f = tempfile.TemporaryFile(buffering=0); f.write(b'all')\n"
    code += "print(open(f'/dev/fd/{f.fileno()}').read())"
    assert library(project).kbuild(*shell("seccomp", "python", "-c", code)).stdout == "all\n"


def test_a_removed_folder_can_be_left(project):
    script = "mkdir gone; cd gone; rmdir ../gone; /bin/pwd; ls ../k.cpp; cd -P ..; /bin/pwd"
    said = library(project).kbuild(*shell("seccomp", "sh", "-c", script)).stdout
    assert said == "../k.cpp\n/work\n"


def test_a_low_limit_on_open_files_is_raised_or_named(project):
    def limited(option, **options):
        argv = ("bash", "-c", f'ulimit {option} 128; exec "$@"', "-", KBUILD)
        return run(*argv, *shell("seccomp", "true"), env=project.env, cwd=project.path, **options)

    library(project)
    limited("-Sn")
    assert "ulimit -n" in limited("-n", status=1).stderr


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_shell_controls_its_jobs(project, runner):
    library(project)
    child, terminal = pty.fork()
    if child == 0:
        os.chdir(project.path)
        os.execve(KBUILD, [KBUILD, *shell(runner)], environment_with(project.env))

    def answer(keys, expected):
        os.write(terminal, keys)
        seen = b""
        while expected not in seen:
            seen += os.read(terminal, 1000)

    answer(b"", b"] /work")
    answer(b"sh -c 'echo $((6 * 7)); exec sleep 400'\n", b"42")
    answer(b"\x1a", b"Stopped")
    answer(b"kill %1; until ! kill -0 %1; do jobs; done; cat <(echo $((7 * 8)))\n", b"56")
    answer(b"sh -c 'echo $((8 * 9)); exec sleep 400'\n", b"72")
    answer(b"\x03", b"/work")
    os.write(terminal, b"exit\n")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 128 + signal.SIGINT
    os.close(terminal)


def test_without_landlock_a_library_of_data_alone_is_not_loaded(project):
    """Its table of initialisers could name any code in libc."""
    library(project).write({"data.s": ".data\n.globl plugin_init\nplugin_init: .quad 0\n"})
    link = "$CC -shared -nostdlib data.s -Wl,-z,noexecstack,-z,separate-code -o data.so"
    project.kbuild(*shell("seccomp", "sh", "-c", link))
    flags = ["-wrapper", "/bin/env,LD_PRELOAD=/project/src/data.so"]
    project.library(kernel("k", "cpu", ["k.cpp", "data.so"], cxx_flags=flags), {})
    said = without_landlock(project, "build", "--variant", PLAIN).stderr
    assert "data.so may not run" in said


def test_without_landlock_a_flag_cannot_make_a_link(project):
    """A link that appears between a path's translation and its use would lead to the host."""
    library(project, cxx_flags=["-wrapper", "/bin/sh,/project/src/k.cpp"])
    project.write({"k.cpp": "ln -s /nowhere /tmp/link; exit 1"})
    said = without_landlock(project, "build", "--variant", PLAIN, status=1).stderr
    assert "Operation not permitted" in said


def test_a_recipe_imports_nothing_from_a_locks_package(project, server):
    library(project).kbuild("lock", "--variant", PLAIN)
    project.pin_to_archive(server, "manylinux-gcc-14", {"subprocess.py": "exit('it' + ' ran')"})
    said = project.fail("build", "--variant", PLAIN)
    assert "cannot prepare the layer" in said and "it ran" not in said


def test_without_landlock_a_locks_own_hipify_is_not_imported(project, server):
    variant = "library-rocm72-x86_64-linux"
    project.library(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {"k.cu": gpu_source()})
    project.kbuild("lock", "--variant", variant)
    files = {"torch/utils/hipify/hipify_python.py": "exit('it' + ' ran')", "torch/include/x.h": ""}
    project.pin_to_archive(server, "torch-2.9", files)
    said = without_landlock(project, "build", "--variant", variant, status=1).stderr
    assert "/opt/kbuild/torch/utils may not run" in said and "it ran" not in said


@pytest.mark.parametrize(
    ("variant", "backend", "keys"),
    [
        (CUDA, "cuda", {"cuda_capabilities": ["8.0"]}),
        (ROCM, "rocm", {"hip_flags": ["-fgpu-rdc"], "rocm_archs": ["gfx942"]}),
    ],
)
def test_without_landlock_the_stand_ins_for_cicc_and_llvm_mc_run(project, variant, backend, keys):
    project.torch(kernel("k", backend, ["k.cu"], **keys), {"k.cu": gpu_source()})
    without_landlock(project, "build", "--variant", variant, "--lineinfo")
    assert project.metadata(variant)["backend"]["archs"]
