"""The benchmark's cases. Each prints rows of a Markdown table."""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from authoring import Edit, all_architectures, one_architecture
from builders import CUDA, EARLIER_CUDA, Bench
from runners import runners
from simulated_shards import shards
from table import PEERS, Table

HERE = Path(__file__).resolve().parent
ROCM = "torch29-cxx11-rocm64-x86_64-linux"
PLAIN = "library-cpu-x86_64-linux"
GENERAL = 'name = "many"\nedition = 5\nversion = 1\nlicense = "MIT"\nbackends = ["cpu"]\n'

Case = Callable[[Bench, Table], None]


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    if old not in text:
        raise SystemExit(f"{file} lacks {old}")
    file.write_text(text.replace(old, new))


def headers_cuda(bench: Bench, table: Table) -> None:
    shutil.copytree(HERE / "header-bound", bench.project)
    bench.layers("--variant", CUDA)
    kbuild = partial(bench.kbuild, "--variant", CUDA)
    peers = bench.peers(CUDA)
    del peers["ccache"]
    table.compare({"Cold, header-bound, CUDA": kbuild}, peers)


def headers_rocm(bench: Bench, table: Table) -> None:
    shutil.copytree(HERE / "header-bound", bench.project)
    bench.layers("--variant", ROCM)
    kbuild = partial(bench.kbuild, "--variant", ROCM)
    table.compare({"Cold, header-bound, ROCm": kbuild}, {"Ninja": partial(bench.ninja, ROCM)})


def code(bench: Bench, table: Table) -> None:
    shutil.copytree(HERE / "code-bound", bench.project)
    bench.layers("--variant", CUDA, "--variant", EARLIER_CUDA)

    def compare(case: str, variant: str = CUDA) -> None:
        peers = bench.peers(variant)
        if not case.startswith("Cold"):
            del peers["cpp_extension"]
        table.compare({case: partial(bench.kbuild, "--variant", variant)}, peers)

    compare("Cold, code-bound")
    edit(bench.project / "sort_int.cu", "<72>", "<71>")
    compare("One source edited")
    edit(bench.project / "torch-ext/rowsort/__init__.py", "__all__", "# Edited.\n__all__")
    compare("One Python file edited")
    compare("Nothing changed")
    compare("One more Torch release", EARLIER_CUDA)
    edit(bench.project / "build.toml", '"8.0", ', '"8.0", "8.6", ')
    compare("One more architecture")


def unchanged(bench: Bench, table: Table) -> None:
    shutil.copytree(HERE.parent / "build-specs/swiglu", bench.project)
    selection = ["--variant", "torch21[23]-*", "--backend", "cpu,cuda"]
    bench.layers(*selection)
    selection.append("--gpu-arch=sm_90")
    for case in ("Cold, SwiGLU, 8 variants", "The same, nothing changed"):
        table.compare({case: partial(bench.kbuild, *selection)})


def many_sources(bench: Bench, table: Table) -> None:
    bench.project.mkdir()
    for count in (300, 3000):
        names = [f"src/{number % 30}/{number}.cpp" for number in range(count)]
        for number, name in enumerate(names):
            (bench.project / name).parent.mkdir(parents=True, exist_ok=True)
            (bench.project / name).write_text(f"int f{number}() {{ return {number}; }}\n")
        kernel = f'backend = "cpu"\ndepends = []\nsrc = {json.dumps(names, indent=1)}\n'
        spec = f"[general]\n{GENERAL}[library]\n[kernel.all]\n{kernel}"
        (bench.project / "build.toml").write_text(spec)
        bench.kbuild("--variant", PLAIN)
        kbuild = partial(bench.kbuild, "--variant", PLAIN)
        table.compare({f"Nothing changed, {count:,} sources": kbuild})


def many_headers(bench: Bench, table: Table) -> None:
    """Each source includes 50 of them."""
    headers = [f"{number % 300}/{number}.h" for number in range(30_000)]
    files = {f"inc/{name}": f"// {name}\n" for name in headers}
    for number in range(64):
        includes = "".join(f"#include <{name}>\n" for name in headers[number::600])
        files[f"{number}.cpp"] = f"{includes}int f{number}() {{ return {number}; }}\n"
    kernel = 'backend = "cpu"\ndepends = []\ninclude = ["inc"]\nsrc = ["*.cpp", "inc/*/*.h"]\n'
    files["build.toml"] = f"[general]\n{GENERAL}[library]\n[kernel.all]\n{kernel}"
    for name, text in files.items():
        (bench.project / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.project / name).write_text(text)
    for jobs in (1, 16):
        kbuild = partial(replace(bench, jobs=jobs).kbuild, "--variant", PLAIN, "--no-cache")
        table.compare({f"Cold, 30,000 headers, -j{jobs}": kbuild})


def remote(bench: Bench, table: Table) -> None:
    shutil.copytree(HERE / "header-bound", bench.project)
    selection = ("--variant", CUDA, "--variant", ROCM, "--gpu-arch=sm_90,gfx942")
    bench.layers(*selection[:4])
    for case in ("Cold, filling a remote cache", "Only the remote cache is warm"):
        table.compare({case: partial(bench.kbuild, *selection, "--remote-cache=shared")})
        shutil.rmtree(bench.folder / "cache")
        shutil.rmtree(bench.project / "build")


def authoring(bench: Bench, table: Table) -> None:
    one_architecture(HERE / "header-bound", None, bench, table)


def inline(bench: Bench, table: Table) -> None:
    # The project only names the toolchain.
    shutil.copytree(HERE / "header-bound", bench.project)
    for case, factor, calls in (
        ("First call", 2, 1),
        ("After a kernel edit", 3, 1),
        ("Nothing changed, a new process", 3, 1),
        ("Nothing changed, the same process", 3, 2),
    ):
        table.compare(
            {f"load_inline: {case}": partial(bench.load_inline, "kbuild", factor, calls)},
            {
                "cpp_extension": partial(
                    bench.load_inline, "torch.utils.cpp_extension", factor, calls
                )
            },
        )


KERNELS = (authoring, inline, headers_cuda, headers_rocm, code, unchanged)
CASES: dict[str, Case] = {
    x.__name__: x for x in (*KERNELS, many_sources, many_headers, remote, runners, shards)
}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/benchmark")
    parser.add_argument("--ccache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peer", choices=PEERS, action="append", help="(default: all)")
    parser.add_argument(
        "--project",
        type=Path,
        action="append",
        default=[],
        help="a CUDA kernel's folder; may be repeated",
    )
    parser.add_argument(
        "--edit",
        type=Edit.parse,
        action="append",
        default=[],
        metavar="FILE:LINE:TEXT",
        help="for each project in turn, a line to add to a kernel (default: to its first)",
    )
    parser.add_argument(
        "--all-architectures",
        action="store_true",
        help="build the projects for release, in place of editing them",
    )
    parser.add_argument(
        "case", nargs="*", help=f"any of {', '.join(CASES)} (default: all, or none with --project)"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.case) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}")
    if len(arguments.edit) not in (0, len(arguments.project)):
        parser.error("give one --edit for each --project, or none")
    return arguments


def main() -> None:
    arguments = read_arguments()
    table = Table(arguments.peer or list(PEERS))

    def repeat(case: Case, project: str = "") -> None:
        for run in range(arguments.runs):
            table.run = run
            with tempfile.TemporaryDirectory(prefix="kbuild-bench-") as folder:
                case(Bench(Path(folder), arguments.jobs, arguments.ccache), table)
        table.flush(project)

    for name in arguments.case or ([] if arguments.project else CASES):
        repeat(CASES[name])
    for project, place in zip_longest(map(Path.resolve, arguments.project), arguments.edit):
        if arguments.all_architectures:
            repeat(partial(all_architectures, project), project.name)
        else:
            repeat(partial(one_architecture, project, place), project.name)
    table.print_means()


if __name__ == "__main__":
    main()
