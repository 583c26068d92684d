"""How evenly 64 shards would share 400 uneven sources in six variants, by their recorded times."""

import json
import random

from builders import KBUILD, Bench
from table import Table

COUNT = 64
VARIANTS = [f"torch{release}-cxx11-cpu-x86_64-linux" for release in (28, 29, 210, 211, 212, 213)]
SPEC = """
[general]
name = "uneven"
edition = 5
version = 1
license = "MIT"
backends = ["cpu"]
[torch]
src = ["torch-ext/binding.cpp"]
[kernel.all]
backend = "cpu"
depends = []
src = ["src/*.cpp"]
cxx-flags = ["-fconstexpr-loop-limit=100000000", "-fconstexpr-ops-limit=4000000000"]
"""
# Like a file that instantiates a template, its size says nothing of its cost.
SOURCE = """
constexpr long work() {{ long x = 0; for (long i = 0; i < {rounds}; ++i) x ^= i; return x; }}
long f{number}() {{ constexpr long x = work(); return x; }}
"""
BINDING = '#include "registration.h"\nREGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n'


def write_project(bench: Bench) -> None:
    chance = random.Random(20260101)
    files = {
        "build.toml": SPEC,
        "torch-ext/binding.cpp": BINDING,
        "torch-ext/uneven/__init__.py": "",
    }
    for number in range(400):
        rounds = int(30_000 * chance.lognormvariate(0, 1.2))
        files[f"src/{number}.cpp"] = SOURCE.format(rounds=rounds, number=number)
    for name, text in files.items():
        (bench.project / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.project / name).write_text(text)


def shards(bench: Bench, table: Table) -> None:
    if table.run > 0:
        return
    write_project(bench)
    selection = [f"--variant={name}" for name in VARIANTS]
    bench.kbuild(*selection, "--record-timings=all.json")
    seconds = json.loads((bench.folder / "all.json").read_text())["seconds"]
    one = {"format": 1, "seconds": {VARIANTS[0]: seconds[VARIANTS[0]]}}
    (bench.folder / "one.json").write_text(json.dumps(one))
    times = sorted(time for variant in seconds.values() for time in variant.values())
    print(
        f"\n{len(times)} compiles of {times[0]} to {times[-1]} s, median {times[len(times) // 2]} s"
    )
    for known in ("all.json", "one.json", ""):
        options = [*selection, f"--shards={COUNT}", *([f"--timings={known}"] if known else [])]
        split = json.loads(
            bench.call(KBUILD, "list-shards", bench.project, *options, "--json").output
        )
        longest = max(
            sum(seconds[entry["variant"]][entry["source"]] for entry in shard["compiles"])
            for shard in split["shards"]
        )
        print(
            f"Simulated efficiency with {known or 'no timings'}: {sum(times) / COUNT / longest:.0%}"
        )
