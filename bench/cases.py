"""The benchmark's cases. Each prints rows of a Markdown table."""

import argparse
import functools
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from builders import Bench
from measure import Cost
from simulated_shards import shards

HERE = Path(__file__).resolve().parent
CUDA = "torch213-cxx11-cu130-x86_64-linux"
EARLIER_CUDA = "torch212-cxx11-cu130-x86_64-linux"
ROCM = "torch29-cxx11-rocm64-x86_64-linux"
PLAIN = "library-cpu-x86_64-linux"
GENERAL = 'name = "many"\nedition = 5\nversion = 1\nlicense = "MIT"\nbackends = ["cpu"]\n'
PEERS = ("Ninja", "ccache", "cpp_extension")


def cell(cost: Cost | None) -> str:
    if cost is None:
        return ""
    digits = 0 if cost.wall >= 10 else 2
    return f"{cost.wall:.{digits}f} / {cost.cpu:.{digits}f} / {cost.memory / 1e6:.0f}"


def row(case: str, kbuild: Cost, **peers: Cost) -> None:
    gain = f"{min(x.wall for x in peers.values()) / kbuild.wall:.2f}x" if peers else ""
    steps = json.loads(kbuild.output)["steps"]
    ran = ", ".join(
        f"{steps[name]['run']} {name}"
        for name in ("compile", "cicc", "ptxas", "hip-device", "host")
        if steps.get(name, {}).get("run")
    )
    cells = [case, cell(kbuild), *(cell(peers.get(name)) for name in PEERS), gain, ran or "none"]
    print(f"| {' | '.join(cells)} |", flush=True)


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    if old not in text:
        raise SystemExit(f"{file} lacks {old}")
    file.write_text(text.replace(old, new))


def median(run: Callable[[], Cost], runs: int = 9) -> Cost:
    return sorted((run() for _ in range(runs)), key=lambda cost: cost.wall)[runs // 2]


def headers_cuda(bench: Bench) -> None:
    shutil.copytree(HERE / "header-bound", bench.project)
    bench.layers("--variant", CUDA)
    kbuild = bench.kbuild("--variant", CUDA)
    peers = {"cpp_extension": bench.cpp_extension(CUDA), "Ninja": bench.ninja(CUDA)}
    row("Cold, header-bound, CUDA", kbuild, **peers)


def headers_rocm(bench: Bench) -> None:
    shutil.copytree(HERE / "header-bound", bench.project)
    bench.layers("--variant", ROCM)
    row("Cold, header-bound, ROCm", bench.kbuild("--variant", ROCM), Ninja=bench.ninja(ROCM))


def code(bench: Bench) -> None:
    shutil.copytree(HERE / "code-bound", bench.project)
    bench.layers("--variant", CUDA, "--variant", EARLIER_CUDA)

    def compare(case: str, variant: str = CUDA) -> None:
        kbuild, ninja = bench.kbuild("--variant", variant), bench.ninja(variant)
        peers = {"Ninja": ninja, "ccache": bench.ninja_with_ccache(variant)}
        if case.startswith("Cold"):
            peers["cpp_extension"] = bench.cpp_extension(variant)
        row(case, kbuild, **peers)

    compare("Cold, code-bound")
    edit(bench.project / "sort_int.cu", "<72>", "<71>")
    compare("One source edited")
    # The binding's third compile precompiles its headers, which only later ones gain from.
    for case in ("One Python file edited", "The same file edited again"):
        edit(bench.project / "torch-ext/rowsort/__init__.py", "__all__", "# Edited.\n__all__")
        compare(case)
    compare("One more Torch release", EARLIER_CUDA)
    edit(bench.project / "build.toml", '"8.0", ', '"8.0", "8.6", ')
    row("One more architecture", bench.kbuild("--variant", CUDA), Ninja=bench.ninja(CUDA))
    # Timed from inside, since entering the toolchain is no part of Ninja's work.
    loop = 'TIMEFORMAT=%3R; { time for i in {1..80}; do ninja -C "$0" >/dev/null; done; } 2>&1'
    seconds = float(bench.shell(CUDA, ["bash", "-c", loop, f"ninja-{CUDA}"]).output) / 10
    print(f"| Nothing changed, Ninja run 8 times | | {seconds:.3f} | | | | |", flush=True)


def unchanged(bench: Bench) -> None:
    shutil.copytree(HERE.parent / "build-specs/swiglu", bench.project)
    selection = ["--variant", "torch21[23]-*", "--backend", "cpu,cuda"]
    bench.layers(*selection)
    selection.append("--gpu-arch=sm_90")
    cold = bench.kbuild(*selection)
    count = len(json.loads(cold.output)["variants"])
    row(f"Cold, SwiGLU, {count} variants", cold)
    row("The same, nothing changed", median(lambda: bench.kbuild(*selection)))


def many_sources(bench: Bench) -> None:
    bench.project.mkdir()
    for count in (300, 3000):
        names = [f"src/{number % 30}/{number}.cpp" for number in range(count)]
        for number, name in enumerate(names):
            (bench.project / name).parent.mkdir(parents=True, exist_ok=True)
            (bench.project / name).write_text(f"int f{number}() {{ return {number}; }}\n")
        table = f'backend = "cpu"\ndepends = []\nsrc = {json.dumps(names, indent=1)}\n'
        spec = f"[general]\n{GENERAL}[library]\n[kernel.all]\n{table}"
        (bench.project / "build.toml").write_text(spec)
        bench.kbuild("--variant", PLAIN)
        cost = median(lambda: bench.kbuild("--variant", PLAIN))
        row(f"Nothing changed, {count:,} sources", cost)


def many_headers(bench: Bench) -> None:
    """Each source includes 50 of them."""
    headers = [f"{number % 300}/{number}.h" for number in range(30_000)]
    files = {f"inc/{name}": f"// {name}\n" for name in headers}
    for number in range(64):
        includes = "".join(f"#include <{name}>\n" for name in headers[number::600])
        files[f"{number}.cpp"] = f"{includes}int f{number}() {{ return {number}; }}\n"
    table = 'backend = "cpu"\ndepends = []\ninclude = ["inc"]\nsrc = ["*.cpp", "inc/*/*.h"]\n'
    files["build.toml"] = f"[general]\n{GENERAL}[library]\n[kernel.all]\n{table}"
    for name, text in files.items():
        (bench.project / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.project / name).write_text(text)
    for jobs in (1, 16):
        build = functools.partial(replace(bench, jobs=jobs).kbuild, "--variant", PLAIN)
        row(f"Cold, 30,000 headers, -j{jobs}", median(functools.partial(build, "--no-cache"), 3))


def remote(bench: Bench) -> None:
    shutil.copytree(HERE / "header-bound", bench.project)
    selection = ("--variant", CUDA, "--variant", ROCM, "--gpu-arch=sm_90,gfx942")
    bench.layers(*selection[:4])
    for case in ("Cold, filling a remote cache", "Only the remote cache is warm"):
        row(case, bench.kbuild(*selection, "--remote-cache=shared"))
        shutil.rmtree(bench.folder / "cache")
        shutil.rmtree(bench.project / "build")


def main() -> None:
    kernels = (headers_cuda, headers_rocm, code, unchanged)
    cases = {x.__name__: x for x in (*kernels, many_sources, many_headers, remote, shards)}
    parser = argparse.ArgumentParser(prog="ci/benchmark")
    parser.add_argument("--ccache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("case", nargs="*", help=f"any of {', '.join(cases)} (default: all)")
    arguments = parser.parse_args()
    if unknown := set(arguments.case) - set(cases):
        parser.error(f"unknown case {unknown.pop()}")
    print("Wall seconds / CPU seconds / peak MB\n")
    print(f"| Case | kbuild | {' | '.join(PEERS)} | Gain | Steps that kbuild ran |")
    print("|---" * 7 + "|", flush=True)
    for name in arguments.case or cases:
        with tempfile.TemporaryDirectory(prefix="kbuild-bench-") as folder:
            cases[name](Bench(Path(folder), arguments.jobs, arguments.ccache))


if __name__ == "__main__":
    main()
