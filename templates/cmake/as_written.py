"""Keeps hipify from a source that compiles for ROCm as it is written.

    as_written.py TORCH_UTILS SOURCES HIPIFIED -- COMMAND...
    as_written.py TORCH_UTILS SOURCES HIPIFIED --verdict FILE -- COMMAND...

COMMAND compiles a file of HIPIFIED. The first form runs it, from SOURCES if that will do. The
second only writes to FILE "portable" or "converted", and then a line with the place of each #if at
which the two would part.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from conditionals import DEFINES_BY_RENAMED, Conditional, conditionals
from hipify_sources import load_hipify, renames_anything, text_of

PORTABLE, CONVERTED = "portable", "converted"
LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
SYSTEM_INCLUDE = re.compile(r"#\s*include\s*<.*>")
TESTS_THE_GPU = re.compile(r"gfx|amdgcn", re.IGNORECASE)


def attempt(command: list[str]) -> str | None:
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode < 0 or b"Killed" in result.stderr:
        # A lack of memory says nothing about the source.
        sys.exit(137)
    return result.stdout.decode("latin-1") if result.returncode == 0 else None


def gpus_of(command: list[str]) -> list[str]:
    return [word for word in command if word.startswith("--offload-arch=")]


def trial_of(command: list[str], every_gpu: bool) -> list[str]:
    output = command.index("-o")
    gpus = gpus_of(command)
    others = [] if every_gpu else gpus[1:]
    trial = [word for word in command[:output] + command[output + 2 :] if word not in others]
    return [*trial, "-Qunused-arguments"] if gpus else trial


def parses(command: list[str], every_gpu: bool) -> bool:
    return attempt([*trial_of(command, every_gpu), "-fsyntax-only", "-Wfatal-errors"]) is not None


def preprocessed(command: list[str], *flags: str) -> list[str] | None:
    """For the host and the first GPU."""
    outputs = []
    for side in [["--cuda-host-only"], ["--cuda-device-only"]] if gpus_of(command) else [[]]:
        output = attempt([*trial_of(command, every_gpu=False), *side, *flags, "-E", "-o", "-"])
        if output is None:
            return None
        outputs.append(output)
    return outputs


def pieces_of(output: str) -> list[tuple[str, int, str]]:
    """Each run of lines in the preprocessor's output, after its file and its first line."""
    parts = LINE_MARKER.split(output)[1:]
    return list(zip(parts[1::3], map(int, parts[::3]), parts[2::3], strict=True))


class Reading:
    """What the preprocessor reads of the project's own files."""

    def __init__(self, outputs: list[str], on_gpu: bool, toolchain: Path) -> None:
        self.code: list[str] = []
        self.needs_parsing = False
        files = set()
        for output in outputs:
            has_runtime = not on_gpu
            for file, _, lines in pieces_of(output):
                has_runtime |= file.endswith("hip/hip_runtime.h")
                if not file.startswith(("<", f"{toolchain}/")):
                    self.needs_parsing |= bool(lines.strip()) and not has_runtime
                    self.code.append(lines)
                    files.add(Path(os.path.normpath(file)))
        self.needs_parsing |= not all(file.is_file() for file in files)
        self.conditionals = {
            file: conditionals(text_of(file.read_bytes()))
            for file in sorted(filter(Path.is_file, files))
        }

    def differs_by_gpu(self) -> bool:
        return any(
            TESTS_THE_GPU.search(conditional.tests())
            for found in self.conditionals.values()
            for conditional in found
        )


class Trial:
    def __init__(self, converted: list[str], torch_utils: Path, sources: str, copy: str) -> None:
        self.converted = converted
        self.as_written = [word.replace(f"{copy}/", f"{sources}/") for word in converted]
        self.torch_utils = torch_utils
        self.sources = Path(sources)
        self.copy = Path(copy)

    def verdict(self) -> list[str]:
        outputs = preprocessed(self.as_written)
        if outputs is None:
            return [CONVERTED]
        gpus = gpus_of(self.as_written)
        reading = Reading(outputs, bool(gpus), self.torch_utils.parents[1])
        every_gpu = len(gpus) > 1 and reading.differs_by_gpu()
        # Parsing is slow, and is spared if hipify has nothing to give the code.
        may_fail = (
            every_gpu
            or reading.needs_parsing
            or renames_anything(load_hipify(self.torch_utils), "\n".join(reading.code))
        )
        if may_fail and not parses(self.as_written, every_gpu):
            return [CONVERTED]
        # Where the two part, Torch's own reading wins if it can, as it does for any other source.
        places = self.partings(self.changed_tests(reading))
        return [CONVERTED if places and parses(self.converted, every_gpu) else PORTABLE, *places]

    def changed_tests(self, reading: Reading) -> list[tuple[Path, Conditional]]:
        """Leaves out those that only choose among the toolkit's headers."""
        changed = []
        # After `#define ON_GPU __CUDACC__`, any test may depend on a name that hipify changes.
        is_any = any(
            DEFINES_BY_RENAMED.search(text_of(x.read_bytes())) for x in reading.conditionals
        )
        for file, found in reading.conditionals.items():
            if found and file.is_relative_to(self.sources):
                name = file.relative_to(self.sources)
                copies = conditionals(text_of((self.copy / name).read_bytes()))
                changed += [
                    (name, conditional)
                    for conditional, copy in zip(found, copies, strict=True)
                    if (is_any or conditional.tests() != copy.tests())
                    and any(SYSTEM_INCLUDE.sub("", it.body).strip() for it in conditional.branches)
                ]
        return changed

    def partings(self, changed: list[tuple[Path, Conditional]]) -> list[str]:
        def branches_taken(command: list[str], root: Path) -> list[list[bool]] | None:
            outputs = preprocessed(command, "-fdirectives-only", "-dD", "-dI")
            if outputs is None:
                return None
            sides = [lines_read(output, root) for output in outputs]
            return [
                [any((name, n) in read for n in it.lines) for read in sides for it in test.branches]
                for name, test in changed
            ]

        if not changed:
            return []
        old = branches_taken(self.as_written, self.sources)
        new = branches_taken(self.converted, self.copy)
        return [
            f"{name}:{conditional.line()}"
            for i, (name, conditional) in enumerate(changed)
            if old is None or new is None or old[i] != new[i]
        ]


def lines_read(output: str, root: Path) -> set[tuple[Path, int]]:
    read = set()
    for file, first, lines in pieces_of(output):
        if (path := Path(os.path.normpath(file))).is_relative_to(root):
            numbered = enumerate(lines.split("\n"), first)
            read |= {(path.relative_to(root), number) for number, line in numbered if line.strip()}
    return read


def main() -> int:
    split = sys.argv.index("--")
    torch_utils, sources, hipified, *options = sys.argv[1:split]
    command = sys.argv[split + 1 :]
    trial = Trial(command, Path(torch_utils), sources, hipified)
    plan = json.loads(Path(__file__).with_name("hipify.json").read_bytes())
    is_tried = command[-1].removeprefix(f"{hipified}/") in plan["tried_as_written"]
    verdict = trial.verdict() if is_tried else [CONVERTED]
    if options:
        Path(options[1]).write_text("\n".join(verdict), encoding="utf-8")
        return 0
    chosen = trial.as_written if verdict[0] == PORTABLE else command
    return subprocess.run(chosen, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
