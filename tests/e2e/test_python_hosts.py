"""The Python package on hosts that containers give, and in workers."""

import sys

import pytest
from harness import ROOT, Gate, kernel, returning, run, wait_until
from hosts import IGNORING_SIGCHLD, has_ended, with_mount
from test_python_package import options_of, run_script, script, start_script


@pytest.fixture
def scratch(tmp_path):
    return tmp_path / "home/v1/tmp"


@pytest.mark.needs_namespaces
def test_noexec_and_full_folders(project, tmp_path):
    host = with_mount(tmp_path / "tmp", "tmpfs", "noexec,size=4k")
    code = """
        one = "int answer() { return 1; }"
        store = os.environ["KBUILD_HOME"]
        os.environ["KBUILD_HOME"] = os.environ["TMPDIR"]
        with pytest.raises(kbuild.BuildError, match="mounted noexec\\\\nhint: set KBUILD_HOME"):
            light(one)
        os.environ.update(KBUILD_HOME=store, KBUILD_CACHE_DIR=os.environ["TMPDIR"])
        with pytest.raises(kbuild.BuildError, match="(?s)no room left.*set KBUILD_CACHE_DIR"):
            light(one)
        del os.environ["KBUILD_CACHE_DIR"]
        assert light(one).answer == 1
    """
    run(*host, *script(project, code), **options_of(project, {"TMPDIR": tmp_path / "tmp"}))


@pytest.mark.needs_namespaces
def test_a_package_that_pip_has_put_on_a_noexec_mount(project, tmp_path):
    host = with_mount(tmp_path / "tmp", "tmpfs", "noexec")
    code = f"""
import pathlib, shutil, sys
shutil.copytree({str(ROOT / "python/kbuild")!r}, "{tmp_path}/tmp/kbuild")
program = pathlib.Path("{tmp_path}/tmp/kbuild/prefix/bin/kbuild")
program.parent.mkdir(parents=True)
shutil.copy({str(ROOT / "build/bin/kbuild")!r}, program)
sys.path.insert(0, "{tmp_path}/tmp")
import kbuild.backend
kbuild.backend.build_sdist("dist")
"""
    error = run(*host, sys.executable, "-c", code, **options_of(project), status=1).stderr
    assert "mounted noexec" in error and "set TMPDIR" in error


def test_workers_and_cleaning_leave_modules_working_and_nothing_behind(project, scratch):
    code = f"""
        import multiprocessing, subprocess, threading
        scratch = pathlib.Path({str(scratch)!r})
        def value(number):
            return light(f"int answer() {{{{ return {{number}}; }}}}")
        def in_worker(number):
            worker = multiprocessing.get_context("fork").Process(
                target=lambda: sys.exit(value(number).answer), daemon=True
            )
            worker.start()
            worker.join(300)
            return worker.exitcode

        assert in_worker(3) == 3 and not list(scratch.iterdir())
        first = value(3)
        # A fork comes while another thread is importing a build.
        holding, forked = threading.Event(), threading.Event()
        def hold():
            with kbuild._load._process.lock:
                holding.set()
                forked.wait()
        threading.Thread(target=hold, daemon=True).start()
        holding.wait()
        assert in_worker(4) == 4
        forked.set()
        subprocess.run([kbuild._program.PROGRAM, "store", "gc"], check=True)
        assert os.path.exists(first.__file__)

        shutil.rmtree(scratch)
        assert value(4).answer == 4 and value(3) is first
    """
    run_script(project, code)
    assert not list(scratch.iterdir())


def test_a_killed_python_stops_its_build_and_the_next_run_clears_its_files(
    project, scratch, tmp_path
):
    gate = Gate(tmp_path, "main.cpp")
    code = """
        import threading
        # The program hears of the death of each.
        for _ in range(20):
            threading.Thread(target=signal.pause, daemon=True).start()
        light("int answer() { return 7; }")
    """
    with start_script(project, code, gate.env) as python:
        try:
            wait_until(lambda: gate.reached.exists() and gate.reached.read_text(), python)
        finally:
            python.kill()
    wait_until(lambda: has_ended(int(gate.reached.read_text())))
    wait_until(lambda: len(list(scratch.iterdir())) == 1)
    project.kbuild("store", "gc")
    assert not list(scratch.iterdir())


def test_failures_are_told_whether_or_not_sigchld_is_ignored(project, tmp_path):
    gate = Gate(tmp_path, "main.cpp")
    code = f"""
        import threading, time
        reached = pathlib.Path({str(gate.reached)!r})
        def kill_program():
            while not (reached.exists() and reached.read_text()):
                time.sleep(0.02)
            status = pathlib.Path("/proc", reached.read_text().strip(), "stat").read_text()
            reached.unlink()
            os.kill(int(status.rpartition(")")[2].split()[1]), signal.SIGKILL)

        one = "int answer() {{ return 1; }}"
        for handler, said in ((signal.SIG_DFL, "killed by signal 9"), (signal.SIG_IGN, "killed")):
            signal.signal(signal.SIGCHLD, handler)
            threading.Thread(target=kill_program, daemon=True).start()
            with pytest.raises(kbuild.BuildError, match=f"(?s){{said}}.*MAX_JOBS"):
                light(one)
            with pytest.raises(ValueError, match="(?s)--no-such.*kbuild build --help"):
                light(one, options="--no-such")
        pathlib.Path({str(gate.opened)!r}).touch()
        with pytest.raises(kbuild.CompileError):
            light("typo")
        assert light(one).answer == 1
    """
    run_script(project, code, gate.env)


def test_the_back_end_finds_torch_while_sigchld_is_ignored(project, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    bare = tmp_path / "bare/bin/python"
    code = "import kbuild.backend, sys; kbuild.backend.build_wheel('dist', {'python': sys.argv[1]})"
    result = run(*IGNORING_SIGCHLD, bare, "-c", code, bare, **options_of(project), status=1)
    assert "No module named 'torch'\nhint: install Torch" in result.stderr

    # As under `python -m build`, the back end's own Python lacks Torch, and its caller has it.
    code = "from kbuild import _installer; print(_installer.python_with_torch(None).program)"
    project.write(
        {"build": f"import subprocess, sys\nsubprocess.run([{str(bare)!r}, '-c', {code!r}])"}
    )
    found = run(*IGNORING_SIGCHLD, sys.executable, "build", **options_of(project)).stdout
    assert found.strip() == sys.executable


def test_a_hint_is_in_the_caller_s_terms(project):
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)})
    code = """
        import kbuild.backend
        with pytest.raises(ValueError, match=r'options=\\["--remote-cache"\\]'):
            kbuild.load(options="--executor=slurm")
        with pytest.raises(SystemExit, match="-Cremote-cache="):
            kbuild.backend.build_wheel("dist", {"executor": "slurm"})
    """
    run_script(project, code)
