"""What holds without a namespace, also for a script that gets around the translation."""

import json
import subprocess

import pytest
from harness import KBUILD, PLAIN, returning, run, snapshot
from translated import RAW_CALL, library, loader_address, shell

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


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "1000"]) as process:
        yield process
        process.kill()


def test_a_script_that_makes_the_loaders_calls_itself(project, layers, tmp_path, bystander):
    addresses = [loader_address(layers, name) for name in ("raw_call", "ask_supervisor")]
    host = tmp_path / "host"
    host.mkdir()
    (host / "secret").write_text("kept")
    before = (host / "secret").stat()
    command = shell("seccomp", "python", "-c", UNTRANSLATED)
    facts = (*addresses, host, str(bystander.pid), project.path)
    results = json.loads(library(project).kbuild(*command, *facts).stdout)
    assert min(results["allowed"]) >= 0
    assert [name for name, result in results["refused"].items() if result >= 0] == []
    after = (host / "secret").stat()
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)
    assert snapshot(host) == {"secret": b"kept"} and bystander.poll() is None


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
    command = shell("auto", "cat", f"/proc/{bystander.pid}/cmdline")
    assert "Permission denied" in masked(*command, status=1).stderr


def test_a_hosts_file_cannot_be_opened_for_neither_reading_nor_writing(project, layers, tmp_path):
    """Landlock has no right for that, and such a descriptor can lock a file or set a terminal."""
    (tmp_path / "secret").touch()
    code = RAW_CALL + "name = c.create_string_buffer(sys.argv[2].encode())\n"
    code += "print(call(257, -100, c.addressof(name), 3))"
    command = shell(
        "seccomp", "python", "-c", code, loader_address(layers, "raw_call"), tmp_path / "secret"
    )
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
