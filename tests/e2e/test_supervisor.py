"""No process of a command outlives kbuild or the supervisor."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    SUPERVISOR,
    wait_until,
)
from translated import RAW_CALL, RUNNERS, library, loader_address, shell


def any_process_names(word):
    def holds(path):
        try:
            return word.encode() in path.read_bytes()
        except OSError:
            return False

    return any(map(holds, Path("/proc").glob("[0-9]*/cmdline")))


def is_running(pid):
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_kbuild_even_in_a_session_of_its_own(project, runner, ending):
    word = os.urandom(8).hex()
    daemon = "import os, time\nif not os.fork(): os.setsid(); open('began', 'w')\ntime.sleep(1000)"
    with library(project).start(*shell(runner, "python", "-c", daemon, word)) as job:
        wait_until((project.path / "began").exists, job)
        assert any_process_names(word)
        job.send_signal(ending)
        job.wait()
    wait_until(lambda: not any_process_names(word))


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
    supervisor = [SUPERVISOR, "landlock"]
    python = ["/opt/kbuild/base/bin/python", "-c", code, loader_address(layers, "raw_call")]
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
