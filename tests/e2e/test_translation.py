"""Translated paths behave as a namespace's do, on hosts that allow less and less."""

import json
import os
import pty
import re
import signal

import pytest
from harness import CUDA, KBUILD, PLAIN, environment_with, gpu_source, kernel, returning, run
from translated import RUNNERS, library, on_host, shell

# Makes seeded calls on paths that cross mounts and links, and prints how each ended.
RANDOM_CALLS = """
import os, random, stat
chosen = random.Random(29)
STARTS = ["", "", "", "/tmp/", "/tmp/", "/work/", "../tmp/", "/bin/../../../../tmp/", "/opt/", "/"]
def name():
    return chosen.choice("abc")
def path():
    middle = [chosen.choice(["a", "b", "c", "a", ".", ".."]) for _ in range(chosen.randrange(3))]
    return chosen.choice(STARTS) + "/".join([*middle, name()])
def facts(status):
    is_file = stat.S_ISREG(status.st_mode)
    return stat.S_IFMT(status.st_mode), status.st_uid, is_file and (status.st_size, status.st_mode)
def write(target):
    with open(target, "a") as file:
        file.write("x")
def beside(target):
    folder = os.open(target + "/..", os.O_RDONLY)
    try:
        return facts(os.stat(name(), dir_fd=folder))
    finally:
        os.close(folder)
CALLS = {
    "mkdir": os.mkdir, "rmdir": os.rmdir, "unlink": os.unlink, "readlink": os.readlink,
    "write": write, "beside": beside, "realpath": os.path.realpath,
    "read": lambda target: open(target).read(),
    "create": lambda target: open(target, "x").close(),
    "list": lambda target: sorted(os.listdir(target + "/")),
    "stat": lambda target: facts(os.stat(target)),
    "lstat": lambda target: facts(os.lstat(target)),
    "symlink": lambda target: os.symlink(path(), target),
    "rename": lambda target: os.rename(target, path()),
    "link": lambda target: os.link(target, path()),
    "chmod": lambda target: os.chmod(target, chosen.choice([0o700, 0o755])),
    "utime": lambda target: os.utime(target, (1, 2)) or os.stat(target).st_mtime,
    "truncate": lambda target: os.truncate(target, 1),
    "chdir": lambda target: os.chdir(target) or (os.getcwd(), os.chdir("/tmp")),
}
os.chdir("/tmp")
for _ in range(6000):
    call, target = chosen.choice(list(CALLS)), path()
    try:
        print(call, target, CALLS[call](target))
    except OSError as error:
        # Where two errors apply to two paths, the kernel's order of checks picks one.
        print(call, target, "fails", "" if call in ("rename", "link") else error.errno)
"""


# Prints the offsets at which glibc's code in memory differs from its file.
PATCHED_BYTES = """
import ctypes, json, os, threading
found = {}
for line in open("/proc/self/maps"):
    span, rights, offset, *_, path = line.split()
    if "x" in rights and "/sysroot/lib64/" in path:
        start, end = (int(x, 16) for x in span.split("-"))
        stored = open("/lib64/" + os.path.basename(path), "rb").read()[int(offset, 16):]
        pairs = zip(stored, ctypes.string_at(start, min(end - start, len(stored))))
        found[path] = [int(offset, 16) + i for i, (a, b) in enumerate(pairs) if a != b]
print(json.dumps(found))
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


def in_shell(project, runner, *command):
    return library(project).kbuild(*shell(runner, *command)).stdout


@pytest.mark.needs_namespaces
def test_random_calls_end_as_in_a_namespace(make_project, tmp_path):
    expected, *others = (
        in_shell(make_project(tmp_path, runner), runner, "python", "-c", RANDOM_CALLS).splitlines()
        for runner in ("bubblewrap", "seccomp", "none")
    )
    assert len({line.split()[0] for line in expected if "fails" not in line}) == 19
    for lines in others:
        assert (
            next((pair for pair in zip(lines, expected, strict=True) if pair[0] != pair[1]), 0) == 0
        )


@pytest.mark.parametrize("runner", RUNNERS)
def test_processes_work_as_usual(project, runner):
    script = """
        printf '#!/bin/bash -e\\necho "$0 $1"' > /tmp/script; chmod +x /tmp/script; /tmp/script word
        cat <(echo piped); readlink /proc/self/exe; uname -n; id -u
        sleep 100 & kill $!; wait $!; echo $?
        python -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'
        python -c 'import os, signal as s; s.pthread_sigmask(s.SIG_BLOCK, s.valid_signals())
print(os.getcwd(), flush=True); os.abort()'; echo $?
    """
    assert in_shell(project, runner, "bash", "-c", script).splitlines() == [
        "/tmp/script word", "piped", "/opt/kbuild/base/bin/readlink", "kbuild", "1000", "143",
        "[1, 2]", "/work", "134",
    ]  # fmt: skip


def test_without_a_filter_only_system_calls_are_patched_and_none_is_missed(project, layers):
    found = json.loads(in_shell(project, "none", "python", "-c", PATCHED_BYTES))
    (objdump,) = layers["gcc-14"].glob("bin/x86_64-*-objdump")
    with_path = {2, 4, 6, 21, 59, 76, 79, 80, *range(82, 91), 92, 94, 137, *range(257, 270), 332}
    with_stack = {15, 56, 58}
    for path, changed in found.items():
        listing = run(objdump, "-d", "--no-show-raw-insn", path).stdout
        calls, needed, number = set(), set(), None
        for address, text in re.findall(r"^ *(\w+):\t(.*?) *$", listing, re.MULTILINE):
            if load := re.fullmatch(r"mov +\$0x(\w+),%[er]ax|xor +%eax,%eax", text):
                number = int(load[1] or "0", 16)
            elif text == "syscall":
                calls |= {int(address, 16) + 1} if number not in with_stack else set()
                needed |= {int(address, 16) + 1} if number in with_path else set()
                number = None
        assert needed <= set(changed) <= calls, path
    assert sum(map(len, found.values())) > 100


def test_a_container_needs_no_setting_and_no_ptrace(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(5)})
    said = on_host(project, ["ptrace"], "build", "--variant", PLAIN).stderr
    assert len(re.findall(r"^sandbox: seccomp;", said, re.MULTILINE)) == 1 and "warning" not in said
    assert project.answer() == 5


def test_a_host_without_seccomp_builds_only_when_asked_and_repeats_its_bytes(project):
    hidden = "namespace { __global__ void f() {} }\nvoid* address() { return (void*)f; }\n"
    project.torch(kernel("k", "cuda", ["k.cu"]), {"k.cu": gpu_source() + hidden})
    build = ("build", "--variant", CUDA, "--gpu-arch=sm_90")
    assert "KBUILD_RUNNER=none" in on_host(project, ["seccomp"], *build, status=1).stderr
    for command in (build, ("verify", "--variant", CUDA)):
        on_host(project, ["seccomp", "landlock", "ptrace"], *command, "--runner=none")


@pytest.mark.needs_namespaces
@pytest.mark.parametrize("variant", ["library-cu126-x86_64-linux", "library-cu132-x86_64-linux"])
def test_no_process_id_reaches_a_build(project, variant):
    """Only a namespace fixes process ids, and nvcc names its files and modules after them."""
    hidden = "static __global__ void f() {}\nstatic void* kept [[gnu::used]] = (void*)f;\n"
    tables = kernel("a", "cuda", ["a.cu"]) + kernel("b", "cuda", ["b.cu"], cuda_flags=["-rdc=true"])
    project.library(tables, {"a.cu": hidden, "b.cu": gpu_source() + hidden})

    def built(runner):
        options = ("--debug", "--plain", "--keep-temps", "--no-cache", "--gpu-arch=sm_90")
        project.build(variant, *options, "--runner", runner)
        return project.tree()

    assert built("seccomp") == built("bubblewrap")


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
        # A suite that was started in the background ignores these.
        for number in (signal.SIGINT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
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
