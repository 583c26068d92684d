"""`watch`, through a real terminal."""

import contextlib
import hashlib
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from harness import KBUILD, PLAIN, Gate, environment_with, kernel, returning, wait_until

# It litters the project, as test runs do.
CHECK = """
import ctypes, glob, os, time
os.makedirs("__pycache__", exist_ok=True)
for name in ("__pycache__/x.pyc", "run.log", "tests/result.json"):
    open(name, "a").write(str(time.time()))
(library,) = glob.glob(os.environ["KBUILD_VARIANT_PATH"] + "/*.so")
print("answer", ctypes.CDLL(library).answer(), "checked")
"""

# It takes the terminal's echo, ignores polite signals, and has a child in a session of its own.
STUBBORN = """
import os, signal, subprocess, termios, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
modes = termios.tcgetattr(0)
modes[3] &= ~termios.ECHO
termios.tcsetattr(0, termios.TCSANOW, modes)
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
print("key?", flush=True)
print("got", input(), os.getpid(), child.pid, "ready", flush=True)
time.sleep(600)
"""

WAITING = "waiting for a save"


class Terminal:
    def __init__(self, master, process):
        self.master, self.process = master, process
        self.unread = ""

    def until(self, text):
        """Gives all that was shown since the last call, up to `text`."""

        def has_come():
            while select.select([self.master], [], [], 0)[0]:
                self.unread += os.read(self.master, 65536).decode(errors="replace")
            return text in self.unread

        try:
            wait_until(has_come, self.process)
        except AssertionError:
            assert has_come(), self.unread
        shown, _, self.unread = self.unread.partition(text)
        return shown

    def round(self, saved):
        """The next round must be for `saved`, so nothing before it has started one."""
        assert "watch:" not in self.until(f"watch: {saved}")
        return self.until(WAITING)

    def type(self, keys):
        os.write(self.master, keys.encode())


@contextlib.contextmanager
def watching(project, *arguments, env=None, variant=PLAIN, wrapper=()):
    master, slave = pty.openpty()
    variables = environment_with({**project.env, "TERM": "xterm", **(env or {})})
    argv = ["setsid", "--ctty", *wrapper, KBUILD, "watch", f"--variant={variant}", *arguments]
    streams = {"stdin": slave, "stdout": slave, "stderr": slave}
    with subprocess.Popen(argv, env=variables, cwd=project.path, **streams) as process:
        try:
            yield Terminal(master, process)
        finally:
            process.terminate()
    os.close(slave)
    os.close(master)


@pytest.fixture
def library(project):
    files = {"src/k.cpp": returning(1), "tests/check.py": CHECK}
    return project.library(kernel("k", "cpu", ["src/**/*.cpp"]), files)


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


def test_every_kind_of_save(library):
    root = library.path
    library.commit()
    with watching(library, "--out=out/here", "--", sys.executable, "tests/check.py") as terminal:
        assert "answer 1 checked" in terminal.until(WAITING)

        library.write({"src/.k.cpp.swp": "", "src/k.cpp~": "", "src/4913": "", "notes.txt": ""})
        library.write({"src/.new": returning(2)})
        (root / "src/.new").rename(root / "src/k.cpp")
        assert "answer 2 checked" in terminal.round("src/k.cpp changed")

        library.edit("tests/check.py", "checked", "again")
        assert "answer 2 again" in terminal.round("tests/check.py changed")

        library.write({"src/new/deep/clash.cpp": returning(3)})
        shown = terminal.round("src/new/deep/clash.cpp changed")
        assert "the build failed" in shown and "again" not in shown
        (root / "src/new/deep/clash.cpp").unlink()
        assert "answer 2 again" in terminal.round("src/new/deep/clash.cpp changed")

        library.edit("build.toml", "[library]", "[library")
        assert "build.toml:" in terminal.round("build.toml changed")
        library.git("checkout", "build.toml", "src")
        assert "answer 1 again" in terminal.round("build.toml and 1 other file changed")

        library.write({".real/k.cpp": returning(4)})
        (root / "src/.link").symlink_to("../.real/k.cpp")
        (root / "src/.link").rename(root / "src/k.cpp")
        assert "answer 4 again" in terminal.round("src/k.cpp changed")
        library.write({".real/k.cpp": returning(5)})
        assert "answer 5 again" in terminal.round("src/k.cpp changed")

        terminal.type("\x03")
        assert terminal.process.wait() == 128 + signal.SIGINT


@pytest.mark.usefixtures("runner")
def test_a_save_drops_the_build(library, tmp_path):
    gate = Gate(tmp_path, "k.cpp.o")
    with watching(
        library, "--dev", "--", sys.executable, "tests/check.py", env=gate.env
    ) as terminal:
        wait_until(lambda: gate.reached.exists() and gate.reached.read_text(), terminal.process)
        held = int(gate.reached.read_text())
        library.write({"src/k.cpp": returning(2)})
        shown = terminal.until("watch: src/k.cpp changed")
        assert "dropping the outdated build" in shown and not is_running(held)
        gate.open()
        shown += terminal.until(WAITING)
        assert "answer 2" in shown and "answer 1" not in shown and "error" not in shown


def test_a_save_and_ctrl_c_end_the_command(library):
    def start(terminal):
        terminal.until("key?")
        terminal.type("yes\n")
        *_, key, parent, child = terminal.until("ready").split()
        assert key == "yes" and is_running(parent) and is_running(child)
        return parent, child

    library.write({"stubborn.py": STUBBORN})
    with watching(library, "--", sys.executable, "stubborn.py") as terminal:
        first = start(terminal)
        library.write({"src/k.cpp": returning(2)})
        second = start(terminal)
        assert not any(map(is_running, first))

        assert not termios.tcgetattr(terminal.master)[3] & termios.ECHO
        terminal.type("\x03")
        assert terminal.process.wait() == 128 + signal.SIGINT
        assert not any(map(is_running, second))
        assert termios.tcgetattr(terminal.master)[3] & termios.ECHO


def test_a_command_that_writes_a_script_does_not_loop(library):
    library.write({"made.py": "", "ignored/made.py": ""})
    command = ("sh", "-c", "date +%N | tee made.py ignored/made.py; exit 3")
    with watching(library, "--ignore=ignored", "--", *command) as terminal:
        shown = terminal.until(WAITING)
        assert "the command seems to write made.py," in shown and "failed with status 3" in shown
        library.write({"src/k.cpp": returning(2)})
        assert "changed" not in terminal.round("src/k.cpp changed")


def test_the_command_can_import_the_kernel(project):
    spec = "[torch-noarch]\n"
    project.torch("", {"torch-ext/demo/__init__.py": "answer = 1\n"})
    project.edit("build.toml", '[torch]\nsrc = ["torch-ext/binding.cpp"]\n', spec)
    command = (sys.executable, "-c", "import demo; print('answer', demo.answer)")
    with watching(project, "--", *command, variant="torch-cpu") as terminal:
        assert "answer 1" in terminal.until(WAITING)
        project.edit("torch-ext/demo/__init__.py", "1", "2")
        assert "answer 2" in terminal.round("torch-ext/demo/__init__.py changed")


def test_the_cache_is_trimmed_after_each_build(library):
    with watching(library, env={"KBUILD_CACHE_SIZE": "1K"}) as terminal:
        terminal.until(WAITING)
        first = hashlib.sha256(library.shared_object(PLAIN).read_bytes()).hexdigest()
        cache = library.env["KBUILD_HOME"] / "cache"
        assert list(cache.rglob(first))
        library.write({"src/k.cpp": returning(2)})
        assert "the build is done" in terminal.round("src/k.cpp changed")
        assert library.answer() == 2 and not list(cache.rglob(first))


def test_lost_events_are_made_up_for(library):
    with watching(library) as terminal:
        terminal.until(WAITING)
        terminal.process.send_signal(signal.SIGSTOP)
        for i in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
            (library.path / f".noise{i % 2}").write_text("")
        library.write({"src/k.cpp": returning(2)})
        terminal.process.send_signal(signal.SIGCONT)
        terminal.until("queue overflowed")
        terminal.round("src/k.cpp changed")
        assert library.answer() == 2


@pytest.mark.needs_namespaces
def test_without_enough_watches(library):
    """The limit is that of a user namespace of the test's own."""
    script = 'echo 1 > /proc/sys/user/max_inotify_watches && exec "$@"'
    wrapper = ("unshare", "--map-root-user", "sh", "-c", script, "sh")
    with watching(library, wrapper=wrapper) as terminal:
        assert "fs.inotify.max_user_watches" in terminal.until(WAITING)
        library.write({"src/k.cpp": returning(2)})
        terminal.round("src/k.cpp changed")
        assert library.answer() == 2


def test_a_glob_in_a_hidden_folder(project):
    project.library(kernel("k", "cpu", [".made/*.cpp"]), {".made/k.cpp": returning(1)})
    with watching(project) as terminal:
        terminal.until(WAITING)
        project.write({".made/more.cpp": ""})
        assert "the build is done" in terminal.round(".made/more.cpp changed")


def test_without_a_spec(project):
    assert "has no build.toml" in project.fail("watch")
