"""What holds without a namespace, also for a script that gets around the translation."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import KBUILD, PLAIN, ROOT, kernel, returning, run, snapshot, wait_until
from locked_down import locked_down

LOADER = ROOT / "build/libexec/kbuild/kbuild-loader"

# Makes its calls through the loader's own functions, with the host's paths.
UNTRANSLATED = """
import ctypes as c, json, os, struct, sys
raw_call, ask, folder, other = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], int(sys.argv[4])
held = []
def word(value):
    if isinstance(value, int):
        return value
    held.append(c.create_string_buffer(os.fsencode(value)))
    return c.addressof(held[-1])
def call(number, *arguments):
    words = (c.c_long * 6)(*map(word, arguments))
    return c.CFUNCTYPE(c.c_long, c.c_long, c.c_void_p)(raw_call)(number, words)
def request(service, first="", second="", numbers=(0, 0, 0, 0)):
    function = c.CFUNCTYPE(*[c.c_long] * 4)(ask)
    return function(*map(word, (struct.pack("B4q", service, *numbers), first, second)))
secret, own = folder + "/secret", sys.argv[5]
os.symlink(secret, "/work/link")
handle = call(257, -100, secret, os.O_PATH)
print(json.dumps({
    "allowed": [call(257, -100, own, 0), request(2, own + "/k.cpp", "", (0o644, 0, 0, 0))],
    "refused": {
        "read": call(257, -100, secret, os.O_RDONLY),
        "list": call(257, -100, folder, os.O_DIRECTORY),
        "write": call(257, -100, secret, os.O_WRONLY),
        "create": call(257, -100, folder + "/new", os.O_CREAT | os.O_WRONLY, 0o600),
        "empty": call(257, -100, secret, os.O_TRUNC),
        "truncate": call(76, secret, 0),
        "unlink": call(263, -100, secret, 0),
        "mkdir": call(258, -100, folder + "/folder", 0o700),
        "chmod": call(268, -100, secret, 0),
        "utime": call(280, -100, secret, 0, 0),
        "asked chmod": request(2, secret),
        "asked chmod of a link": request(2, own + "/link/"),
        "asked chmod of a descriptor": request(2, f"/proc/self/fd/{handle}"),
        "asked utime": request(3, secret),
        "asked rename": request(4, secret, own + "/taken"),
        "asked link": request(5, secret, own + "/taken"),
        "asked open": request(1, f"/proc/self/../{other}/cmdline"),
        "command line": call(257, -100, f"/proc/{other}/cmdline", 0),
        "kill": call(62, other, 9),
        "asked kill": request(0, "", "", (other, 0, 9, 0)),
        "trace": call(101, 0x4206, other, 0, 0),
        "limit": call(302, other, 7, struct.pack("2q", 1, 1), 0),
        "socket": call(41, 1, 1, 0),
        "datagram pair": call(53, 1, 2, 0, bytes(8)),
        "io_uring": call(425, 1, bytes(120)),
    },
}))
"""

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CppExtension
setup(name="demo", ext_modules=[CppExtension("demo", ["k.cpp"])])
"""


def library(project, source="", **keys):
    return project.library(kernel("k", "cpu", ["k.cpp"], **keys), {"k.cpp": source})


def without_landlock(project, *arguments, **options):
    """PATH has no container engine."""
    env = {**project.env, "PATH": ""}
    return run(*locked_down("landlock"), KBUILD, *arguments, env=env, cwd=project.path, **options)


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "1000"]) as process:
        yield process
        process.kill()


def test_a_script_that_makes_the_loaders_calls_itself(project, layers, tmp_path, bystander):
    (nm,) = layers["gcc-14"].glob("bin/x86_64-*-gnu-nm")
    symbols = [line.split(maxsplit=2) for line in run(nm, "-C", LOADER).stdout.splitlines()]
    addresses = [
        next(str(int(x[0], 16)) for x in symbols if x[2].startswith(f"kbuild::guest::{name}("))
        for name in ("raw_call", "ask_supervisor")
    ]
    host = tmp_path / "host"
    host.mkdir()
    (host / "secret").write_text("kept")
    before = (host / "secret").stat()
    shell = ("shell", "--variant", PLAIN, "--runner=seccomp", "--", "python", "-c", UNTRANSLATED)
    facts = (*addresses, host, str(bystander.pid), project.path)
    results = json.loads(library(project).kbuild(*shell, *facts).stdout)
    assert min(results["allowed"]) >= 0
    assert [name for name, result in results["refused"].items() if result >= 0] == []
    after = (host / "secret").stat()
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)
    assert snapshot(host) == {"secret": b"kept"} and bystander.poll() is None


def is_running(word):
    def holds(path):
        try:
            return word.encode() in path.read_bytes()
        except OSError:
            return False

    return any(map(holds, Path("/proc").glob("[0-9]*/cmdline")))


@pytest.mark.parametrize("runner", ["seccomp", "none"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_kbuild_even_in_a_session_of_its_own(project, runner, ending):
    word = os.urandom(8).hex()
    daemon = "import os, time\nif not os.fork(): os.setsid(); open('began', 'w')\ntime.sleep(1000)"
    shell = ("shell", "--variant", PLAIN, "--runner", runner, "--", "python", "-c", daemon, word)
    with library(project).start(*shell) as job:
        wait_until((project.path / "began").exists, job)
        assert is_running(word)
        job.send_signal(ending)
        job.wait()
    wait_until(lambda: not is_running(word))


def test_without_landlock_the_pinned_compilers_see_only_their_inputs(project, tmp_path):
    library(project, returning(4)).build(PLAIN)
    expected = project.tree()
    said = without_landlock(project, "build", "--variant", PLAIN, "--no-cache").stderr
    assert "no Landlock" in said and project.tree() == expected
    assert "no Landlock" in without_landlock(project, "doctor", "--variant", PLAIN).stdout
    (tmp_path / "host.h").write_text("")
    library(project, f'#include "{tmp_path}/host.h"')
    assert "No such file" in without_landlock(project, "build", "--variant", PLAIN, status=1).stderr


def test_without_landlock_a_flag_cannot_start_a_script(project):
    library(project, cxx_flags=["-wrapper", "/bin/python,/project/src/k.cpp"])
    error = without_landlock(project, "build", "--variant", PLAIN, status=1).stderr
    assert "may not run" in error and "KBUILD_RUNNER=none" in error


def test_without_landlock_setup_py_runs_only_when_asked(project):
    project.write({"setup.py": SETUP, "k.cpp": ""})
    init = ("init", "--from", "setup.py", "--backends", "cpu")
    assert "--runner none" in without_landlock(project, *init, status=1).stderr
    assert not (project.path / "build.toml").exists()
    without_landlock(project, *init, "--runner", "none")
    assert "k.cpp" in (project.path / "build.toml").read_text()


@pytest.mark.needs_namespaces
def test_bubblewrap_builds_under_a_masked_proc_and_hides_other_processes(project, bystander):
    library(project, returning(6)).build(PLAIN)
    expected = project.tree()

    def masked(*arguments, **options):
        mask = (
            "unshare",
            "-rm",
            "sh",
            "-c",
            'mount --bind /dev/null /proc/version && exec "$@"',
            "-",
        )
        return run(*mask, KBUILD, *arguments, env=project.env, cwd=project.path, **options)

    built = json.loads(masked("build", "--variant", PLAIN, "--no-cache", "--json").stdout)
    assert built["runner"] == "bubblewrap" and project.tree() == expected
    shell = ("shell", "--variant", PLAIN, "--", "cat", f"/proc/{bystander.pid}/cmdline")
    assert "Permission denied" in masked(*shell, status=1).stderr
