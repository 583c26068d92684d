"""The same work under the runner with namespaces, and under the one without."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from authoring import ONE_GPU, Edit, copy_project
from builders import CUDA, Bench
from measure import Cost
from table import Table

SWIGLU = Path(__file__).resolve().parents[1] / "build-specs/swiglu"
EDITS = 3


def runners(bench: Bench, table: Table) -> None:
    sides = [replace(bench, folder=bench.folder / x, runner=x) for x in ("bubblewrap", "seccomp")]

    def compare(case: str, work: Callable[[Bench], Cost]) -> None:
        table.compare({f"{case}, {side.runner}": partial(work, side) for side in sides})

    def dev(side: Bench) -> Cost:
        return side.kbuild("--variant", CUDA, ONE_GPU, "--dev", "--out=dev")

    for side in sides:
        copy_project(SWIGLU, side)
        side.layers("--quick")
    compare("Cold, SwiGLU, three backends", lambda side: side.kbuild("--quick"))

    edit = Edit.of_first_kernel(SWIGLU)
    for side in sides:
        dev(side)
        side.load_inline("kbuild", 2, 1)
    for factor in range(3, 3 + EDITS):
        for side in sides:
            edit.apply(side.project, f"if (threadIdx.x == {factor}) return;")
        compare("--dev, kernel edit", dev)
        compare(
            "load_inline, kernel edit",
            partial(Bench.load_inline, builder="kbuild", factor=factor, calls=1),
        )
