"""What runs stays within the machine, and a failure starts nothing new."""

import itertools
import json
import re

import pytest
from harness import PLAIN, kernel, returning, run, wrapped_sandbox

# Stands for a heavy compile, at almost no cost in CPU time.
HOG = """
import os, sys, time
if "cc1" in sys.argv[1] and any("heavy" in word for word in sys.argv):
    held = b"x" * 200_000_000
    start = time.time()
    time.sleep(1)
    print("held", start, time.time(), file=sys.stderr)
os.execvp(sys.argv[1], sys.argv[1:])
"""
HOGGING = ["-wrapper", "python3,/project/src/hog.py"]


def traced_compiles(project, *options):
    project.build(PLAIN, "--trace", "../trace", *options)
    events = json.loads((project.path.parent / "trace").read_text())["traceEvents"]
    return [event for event in events if event["cat"] == "compile"]


def most_at_once(events, weight=lambda event: 1):
    starts = [(x["ts"], weight(x)) for x in events]
    ends = [(x["ts"] + x["dur"], -weight(x)) for x in events]
    return max(itertools.accumulate(change for _, change in sorted(starts + ends)))


def peak(event):
    return event["args"]["peak_bytes"]


def light_and_heavy(project, tables):
    files = {f"{kind}{i}.cpp": "" for kind in ("a_light", "b_heavy") for i in range(5)}
    return project.library(tables, {**files, "hog.py": HOG, "answer.cpp": returning(7)})


@pytest.mark.usefixtures("runner")
def test_a_cold_build_stays_within_its_memory_and_the_peaks_travel(project, tmp_path):
    tables = kernel("a", "cpu", ["a*.cpp"]) + kernel("b", "cpu", ["b*", "*.py"], cxx_flags=HOGGING)
    timings = tmp_path / "timings.json"
    limits = ("-j8", "--memory=550M")
    cold = traced_compiles(light_and_heavy(project, tables), *limits, "--record-timings", timings)
    assert 400e6 < most_at_once(cold, peak) <= 550e6

    recorded = json.loads(timings.read_text())
    peaks = {name: steps["compile"] for name, steps in recorded["peak_bytes"].items()}
    assert peaks["a_light0.cpp"] < 100e6 < 200e6 < peaks["b_heavy0.cpp"]
    # On another machine, the first heavy compile need not run alone.
    project.env["KBUILD_CACHE_DIR"] = tmp_path / "other"
    heavy = [x for x in traced_compiles(project, *limits, "--timings", timings) if peak(x) > 200e6]
    assert most_at_once(heavy[:2]) == most_at_once(heavy) == 2

    project.build(PLAIN, "--record-timings", tmp_path / "cached.json")
    assert json.loads((tmp_path / "cached.json").read_text())["seconds"][PLAIN]["b_heavy0.cpp"] > 1
    assert "write a size like" in project.fail("build", "--memory", "lots", status=2)


@pytest.mark.usefixtures("runner")
def test_steps_that_outgrow_their_estimate_are_stopped_and_run_again(project):
    light_and_heavy(project, kernel("k", "cpu", ["*.cpp", "*.py"], cxx_flags=HOGGING))
    build = ("build", "--variant", PLAIN, "-j8", "--memory=550M", "--trace=../trace")
    held = re.findall(r"held (\S+) (\S+)", project.kbuild(*build).stderr)
    spans = [{"ts": float(start), "dur": float(end) - float(start)} for start, end in held]
    assert len(spans) == 5 and most_at_once(spans) <= 2 and project.answer() == 7
    assert "stopped for memory" in (project.path.parent / "trace").read_text()


@pytest.mark.usefixtures("runner")
def test_a_peak_leaves_out_the_memory_of_kbuild_itself(project):
    project.library(kernel("k", "cpu", ["k.c", "*.bin"]), {"k.c": "", "a.bin": "x" * 150_000_000})
    assert 0 < peak(*traced_compiles(project)) < 100e6


@pytest.mark.usefixtures("runner")
def test_a_killed_compile_runs_again_with_more_room(project, tmp_path):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(7)})
    once = f'case "$*" in *k.cpp) mkdir {tmp_path}/killed 2>/dev/null && exit 137;; esac'
    result = project.kbuild("build", "--variant", PLAIN, env=wrapped_sandbox(tmp_path, once))
    assert "lack of memory; it runs again with more room" in result.stderr
    assert project.answer() == 7

    always = wrapped_sandbox(tmp_path, 'case "$*" in *k.cpp) exit 137;; esac')
    error = project.fail("build", "--variant", PLAIN, "--no-cache", env=always)
    assert "even when it ran alone" in error


def test_a_failure_starts_nothing_new(project):
    files = {f"f{number}.c": "" for number in range(100, 140)} | {"f100.c": "mistake"}
    project.library(kernel("k", "cpu", ["*.c"]), files)
    result = project.build(PLAIN, "-j64", "--memory=2G", status=1)
    assert result["steps"]["compile"]["run"] == 1


def test_passes_with_different_errors_each_have_their_say(project):
    source = "#ifdef __CUDA_ARCH__\n#error on the device\n#else\n#error on the host\n#endif\n"
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": source})
    options = ("--variant=library-cu130-*", "--gpu-arch=8.0,9.0", "-j3", "--memory=20G")
    errors = project.fail("build", *options)
    assert errors.count("error: #error on the device") == 1
    assert errors.count("error: #error on the host") == 1


def test_thousands_of_arguments(project):
    flags = [f"-DA{number}=1" for number in range(4600)]
    files = {f"s/it's {number}.c": f"int f{number};" for number in range(210)}
    files["k.cpp"] = returning("A4599 + f209", 'extern "C" int f209;')
    many = kernel("k", "cpu", ["k.cpp"], cxx_flags=[*flags, "-mavx2"])
    project.library(many + kernel("c", "cpu", ["s/*"]), files).build(PLAIN)
    assert project.answer() == 1
    assert run("nm", "-D", project.shared_object(PLAIN)).stdout.count(" f") >= 210
