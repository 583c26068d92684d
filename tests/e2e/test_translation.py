"""Translated paths behave as a namespace's do, on hosts that allow less and less."""

import json
import re

import pytest
from harness import CUDA, KBUILD, PLAIN, gpu_source, kernel, returning, run
from locked_down import locked_down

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


def in_shell(project, runner, *command):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""})
    return project.kbuild("shell", "--variant", PLAIN, "--runner", runner, "--", *command).stdout


def on_host(project, features, *arguments, **options):
    """PATH has no container engine."""
    env = {**project.env, "PATH": ""}
    return run(*locked_down(*features), KBUILD, *arguments, env=env, cwd=project.path, **options)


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


@pytest.mark.parametrize("runner", ["seccomp", "none"])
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
    for library, changed in found.items():
        listing = run(objdump, "-d", "--no-show-raw-insn", library).stdout
        calls, needed, number = set(), set(), None
        for address, text in re.findall(r"^ *(\w+):\t(.*?) *$", listing, re.MULTILINE):
            if load := re.fullmatch(r"mov +\$0x(\w+),%[er]ax|xor +%eax,%eax", text):
                number = int(load[1] or "0", 16)
            elif text == "syscall":
                calls |= {int(address, 16) + 1} if number not in with_stack else set()
                needed |= {int(address, 16) + 1} if number in with_path else set()
                number = None
        assert needed <= set(changed) <= calls, library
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
