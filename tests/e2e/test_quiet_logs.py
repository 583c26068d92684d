"""In a pipe, a long step gets a line every 30 s, of a clock that the tests supply."""

import itertools
import re

import pytest
from harness import PLAIN, WITH_PACKAGE, Gate, dependency, kernel, returning, run_python
from servers import free_ports


@pytest.fixture(scope="module")
def fast_clock(build_shim):
    return {"LD_PRELOAD": build_shim("clock_shim.cpp")}


def test_a_slow_compile(project, tmp_path, fast_clock):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(7)})
    gate = Gate(tmp_path, "k.cpp.o -c")
    with project.start("build", "--variant", PLAIN, env=gate.env | fast_clock) as build:
        signs = (re.match(r"still running after (\d+) s: compile k.cpp", x) for x in build.stderr)
        ages = [int(sign[1]) for sign in itertools.islice(filter(None, signs), 3)]
        gate.open()
        assert build.wait() == 0
    # Each age is rounded.
    assert [later - earlier >= 29 for earlier, later in itertools.pairwise(ages)] == [True, True]


def test_a_server_that_stays_down(project, fast_clock):
    (port,) = free_ports(1)
    files = {"k.cpp": "", "kbuild.toml": dependency(f"http://127.0.0.1:{port}/extra.tar", b"")}
    project.library(kernel("k", "cpu", ["k.cpp"]), files)
    error = project.fail("toolchain", "fetch", "--variant", PLAIN, env=fast_clock)
    assert 1 <= error.count("trying again") <= 3


def test_the_python_package():
    script = """
        import contextlib, sys, time
        from kbuild._progress import Progress
        time.monotonic = lambda: now
        now = 0
        with contextlib.redirect_stderr(sys.stdout):
            progress = Progress()
            for now in range(100):
                progress.status = f"fetching: {now}%"
                progress.tick()
    """
    assert re.findall(r"(\d+) s: ", run_python(script, env=WITH_PACKAGE)) == ["31", "62", "93"]
