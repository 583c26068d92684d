"""Builds unfriendly programs fast and with --plain, after each of several edits, and compares.

Release builds must be equal byte for byte. With --dev, each kernel's machine code must be, and the
host code must register, compute and launch the same.
"""

import argparse
import collections
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
from editable import EditableProgram
from harness import Project, snapshot
from host_view import build_recorder, host_view
from readers import machine_code
from unfriendly import BACKENDS, Program, is_friendly

SPEEDUPS = {
    "cpu": ("precompiled", "step cache"),
    "cuda": ("split", "lean", "step cache"),
    "rocm": ("split", "lean", "step cache"),
}
DEV_SPEEDUPS = ("lean", "host_reused", "host_pruned")
CACHED_STEPS = ("precompile", "cudafe++", "cicc", "ptxas", "hip-device", "host")


def speedups_in(result):
    taken = {name for name, count in result["speedups"].items() if count}
    if any(result["steps"].get(step, {}).get("cached") for step in CACHED_STEPS):
        taken.add("step cache")
    return taken


def compare(project, program):
    """Gives the speed-ups that were taken, and the edits after which the two builds differed."""
    taken, differing = set(), []
    # In one cache, each plain compile would end the run of edits that earns a precompiled header.
    apart = {"KBUILD_CACHE_DIR": project.path.parent / "cache/plain"}
    for edit in program.edits():
        program.write(project)
        speedups = speedups_in(project.build(*program.selection(), "-j1", "--out", "../fast"))
        project.build(*program.selection(), "-j1", "--out", "../plain", "--plain", env=apart)
        fast, plain = (project.path.parent / way / program.variant for way in ("fast", "plain"))
        if snapshot(fast) != snapshot(plain):
            differing.append(edit)
        taken |= speedups
    return taken, differing


def compare_dev(project, program, recorder):
    """Gives each edit with the speed-ups that it took, and the edits that went wrong."""
    taken, differing = [], []
    for edit in program.edits():
        program.write(project)
        taken.append((edit, speedups_in(project.build(*program.selection(), "-j1", "--dev"))))
        project.build(*program.selection(), "-j1", "--out", "../plain", "--plain")
        (plain,) = (project.path.parent / "plain" / program.variant).glob("*.so")
        dev = project.shared_object(program.variant)
        if machine_code(dev) != machine_code(plain):
            differing.append(edit)
        if host_view(dev, recorder) != host_view(plain, recorder):
            differing.append(f"{edit} (on the host)")
    return taken, differing


def read_arguments():
    parser = argparse.ArgumentParser(prog="ci/differential", description=__doc__)
    parser.add_argument("--programs", type=int, default=100, help="for each backend")
    parser.add_argument("--dev", action="store_true", help="test --dev builds, for CUDA and ROCm")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--backend", choices=BACKENDS, action="append")
    parser.add_argument(
        "--umbrella-every",
        type=int,
        default=50,
        help="how often a GPU program includes all of ATen",
    )
    parser.add_argument("--trick", action="append", default=[], help="one that all must have")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--kbuild", type=Path, default=harness.KBUILD, help="the program to test")
    return parser.parse_args()


def main():
    arguments = read_arguments()
    harness.KBUILD = arguments.kbuild.resolve()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.programs)
    backends = arguments.backend or [x for x in BACKENDS if x != "cpu" or not arguments.dev]
    counts = collections.defaultdict(collections.Counter)
    edit_counts = {backend: collections.Counter() for backend in backends}

    scratch = tempfile.TemporaryDirectory(prefix="kbuild-differential-")
    recorder = build_recorder(Project(Path(scratch.name), {})) if arguments.dev else None

    def try_one(seed, backend):
        umbrella = backend != "cpu" and (seed + 1) % arguments.umbrella_every == 0
        if arguments.dev:
            program = EditableProgram(backend, seed, umbrella)
        else:
            program = Program(backend, seed, arguments.trick, umbrella)
        folder = Path(tempfile.mkdtemp(prefix="kbuild-differential-"))
        project = Project(folder / "project", {"KBUILD_CACHE_DIR": folder / "cache/fast"})
        try:
            if arguments.dev:
                edits, differing = compare_dev(project, program, recorder)
                taken = set().union(*(speedups for _, speedups in edits))
                edit_counts[backend].update("host_reused" in used for _, used in edits[1:])
            else:
                taken, differing = compare(project, program)
            fault = f"DIFFERS after: {', '.join(differing)}" if differing else ""
            missed = set(DEV_SPEEDUPS if arguments.dev else SPEEDUPS[backend]) - taken
            if missed and is_friendly(seed) and not arguments.trick:
                fault += f" MISSES: {', '.join(sorted(missed))}"
        except AssertionError as error:
            taken, fault = set(), f"FAILS: {error}"
        print(f"{backend} {seed} [{', '.join(sorted(taken))}] {program} {fault}", flush=True)
        shutil.rmtree(folder / "cache" if fault else folder)
        if fault:
            print(f"  kept in {folder}", flush=True)
        return backend, [*taken, *(["fault"] if fault else [])]

    with ThreadPoolExecutor(arguments.jobs) as pool:
        tasks = [pool.submit(try_one, seed, backend) for seed in seeds for backend in backends]
    for backend, events in (task.result() for task in tasks):
        counts[backend].update(events)

    for backend, count in counts.items():
        expected = DEV_SPEEDUPS if arguments.dev else SPEEDUPS[backend]
        shown = dict.fromkeys([*expected, *["device_unit"] * (arguments.dev or backend == "cuda")])
        shares = ", ".join(f"{name} {count[name]}" for name in shown)
        print(f"{backend}: {len(seeds)} programs, {count['fault']} faults; took {shares}")
        if edits := edit_counts[backend]:
            print(f"  {edits[True]} of {edits.total()} edits kept the host code")
    return 1 if any(count["fault"] for count in counts.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
