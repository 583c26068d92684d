"""What an author does all day, on any project folder."""

import re
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from builders import CUDA, EARLIER_CUDA, Bench
from table import Side, Table

ONE_GPU = "--gpu-arch=sm_90"
KERNEL_START = re.compile(r"__global__[^;{]*\{.*\n")
SOURCE_KINDS = (".cu", ".cuh", ".h", ".hpp")


@dataclass
class Edit:
    """A line to add to a kernel, after the line with this number."""

    file: str
    line: int
    text: str

    @staticmethod
    def parse(argument: str) -> "Edit":
        file, line, text = argument.split(":", 2)
        return Edit(file, int(line), text)

    @staticmethod
    def of_first_kernel(project: Path) -> "Edit":
        for path in sorted(x for x in project.rglob("*") if x.suffix in SOURCE_KINDS):
            text = path.read_text()
            if kernel := KERNEL_START.search(text):
                line = text.count("\n", 0, kernel.end())
                return Edit(str(path.relative_to(project)), line, "if (threadIdx.x == 5) return;")
        raise SystemExit(f"{project} has no kernel; name a place with --edit")

    def apply(self, project: Path, text: str) -> None:
        lines = (project / self.file).read_text().splitlines(keepends=True)
        lines.insert(self.line, f"{text}\n")
        (project / self.file).write_text("".join(lines))


def copy_project(folder: Path, bench: Bench) -> None:
    shutil.copytree(folder, bench.project, ignore=shutil.ignore_patterns("build", ".git"))


def one_architecture(folder: Path, edit: Edit | None, bench: Bench, table: Table) -> None:
    copy_project(folder, bench)
    edit = edit or Edit.of_first_kernel(bench.project)
    bench.layers("--variant", CUDA)
    release = partial(bench.kbuild, "--variant", CUDA, ONE_GPU)
    dev = partial(release, "--dev", "--out=dev", cache="dev-cache")

    def peers(fails: bool = False) -> dict[str, Side]:
        return bench.peers(CUDA, ONE_GPU, fails=fails)

    table.compare({"--dev, cold": dev, "Release, cold": release}, peers())
    edit.apply(bench.project, edit.text)
    table.compare({"--dev, kernel edit": dev, "Release, kernel edit": release}, peers())

    edited = bench.project / edit.file
    sound = edited.read_text()
    edit.apply(bench.project, "undeclared_name += 1;")
    table.compare({"--dev, typo": partial(dev, fails=True)}, peers(fails=True))
    edited.write_text(sound)

    for package in bench.project.glob("torch-ext/*/__init__.py"):
        package.write_text(f"{package.read_text()}\n# Edited.\n")
    table.compare({"Release, Python edit": release})
    table.compare({"Release, nothing changed": release})

    edited.write_text(f"{sound}\n[[gnu::used]] inline int edited_on_the_host() {{ return 1; }}\n")
    table.compare({"--dev, host edit": dev}, peers())


def all_architectures(folder: Path, bench: Bench, table: Table) -> None:
    copy_project(folder, bench)
    both = (CUDA, EARLIER_CUDA)
    selection = [f"--variant={name}" for name in both]
    bench.layers(*selection)
    table.compare(
        {"Release, cold, all architectures, two Torch releases": partial(bench.kbuild, *selection)},
        {"Ninja": lambda: bench.ninja(CUDA) + bench.ninja(EARLIER_CUDA)},
    )
