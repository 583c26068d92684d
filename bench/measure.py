"""Wall time, CPU time and peak memory of a command with all that it starts."""

import ctypes
import os
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
SAMPLE_SECONDS = 0.2

Argv = Sequence[str | Path]


@dataclass
class Cost:
    wall: float
    cpu: float
    memory: int
    output: str

    def __add__(self, later: "Cost") -> "Cost":
        memory = max(self.memory, later.memory)
        return Cost(self.wall + later.wall, self.cpu + later.cpu, memory, later.output)


def descendants(process: int) -> list[int]:
    found = []
    with suppress(OSError):
        for listing in Path(f"/proc/{process}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def resident_bytes(process: int) -> int:
    with suppress(OSError):
        return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize()
    return 0


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(argv: Argv, folder: Path, variables: Mapping[str, str], fails: bool = False) -> Cost:
    # A sandbox's first process outlives its parent. Adopting it keeps its CPU time in the count.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    samples, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            samples.append(sum(map(resident_bytes, descendants(os.getpid()))))

    threading.Thread(target=sample, daemon=True).start()
    cpu, start = cpu_of_children(), time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        env = {**os.environ, **variables}
        process = subprocess.Popen(argv, cwd=folder, env=env, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = status
        done.set()
        with suppress(ChildProcessError):
            while True:
                os.wait()
        output.seek(0)
        errors.seek(0)
        if (status != 0) != fails:
            raise SystemExit(f"{argv} ended with {status}:\n{output.read()}{errors.read()}")
        memory = max(*samples, usage.ru_maxrss * 1024)
        return Cost(wall, cpu_of_children() - cpu, memory, output.read())
