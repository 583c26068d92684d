"""Keeps hipify from a source that compiles for ROCm as it is written.

    as_written.py TORCH_UTILS SOURCES HIPIFIED -- COMMAND...
    as_written.py TORCH_UTILS SOURCES HIPIFIED --verdict FILE -- COMMAND...

COMMAND compiles a file of HIPIFIED. The first form runs it, from SOURCES if that will do. The
second only writes to FILE "portable", "converted", or the place that leaves it in doubt.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from hipify_sources import load_hipify, renames_anything

PORTABLE, CONVERTED = "portable", "converted"
LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|elif|endif)(?:.*\\\r?\n)*.*", re.MULTILINE)
SPEAKS_OF_ROCM = re.compile(r"(?<![A-Za-z])(hip|HIP|rocm|ROCM|ROCm|AMD)")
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


def conditionals(text: str) -> Iterator[tuple[int, str, str]]:
    """For each #if: its line, its conditions and those of its #elifs, and all up to its #endif."""
    unclosed: list[list[re.Match[str]]] = []
    for directive in DIRECTIVE.finditer(text):
        if directive[1] == "if":
            unclosed.append([directive])
        elif unclosed and directive[1] == "elif":
            unclosed[-1].append(directive)
        elif unclosed:
            tests = unclosed.pop()
            start = tests[0].start()
            conditions = "\n".join(test[0] for test in tests)
            yield text.count("\n", 0, start) + 1, conditions, text[start : directive.start()]


class Reading:
    """What the preprocessor reads of the project's own files, for the host and the first GPU."""

    def __init__(self, outputs: list[str], on_gpu: bool, toolchain: Path) -> None:
        self.code: list[str] = []
        self.needs_parsing = False
        files = set()
        for output in outputs:
            parts = LINE_MARKER.split(output)[1:]
            has_runtime = not on_gpu
            for file, lines in zip(parts[::2], parts[1::2], strict=True):
                has_runtime |= file.endswith("hip/hip_runtime.h")
                if not file.startswith(("<", f"{toolchain}/")):
                    self.needs_parsing |= bool(lines.strip()) and not has_runtime
                    self.code.append(lines)
                    files.add(Path(file))
        self.needs_parsing |= not all(file.is_file() for file in files)
        self.conditionals = [
            (f"{file}:{line}", conditions, body)
            for file in sorted(filter(Path.is_file, files))
            for line, conditions, body in conditionals(file.read_text("latin-1"))
        ]

    def differs_by_gpu(self) -> bool:
        return any(TESTS_THE_GPU.search(conditions) for _, conditions, _ in self.conditionals)

    def doubt(self, hipify: ModuleType) -> str | None:
        """A test that hipify changes, such as for __CUDACC__, and that has no branch for ROCm."""
        tests = [
            (at, test) for at, test, body in self.conditionals if not SPEAKS_OF_ROCM.search(body)
        ]
        if not renames_anything(hipify, "\n".join(test for _, test in tests)):
            return None
        return next((at for at, test in tests if renames_anything(hipify, test)), None)


def verdict_on(as_written: list[str], converted: list[str], torch_utils: Path) -> str:
    on_gpu = bool(gpus_of(as_written))
    outputs = []
    for flags in [["--cuda-host-only"], ["--cuda-device-only"]] if on_gpu else [[]]:
        output = attempt([*trial_of(as_written, every_gpu=False), *flags, "-E", "-o", "-"])
        if output is None:
            return CONVERTED
        outputs.append(output)
    reading = Reading(outputs, on_gpu, torch_utils.parents[1])
    hipify = load_hipify(torch_utils)
    every_gpu = len(gpus_of(as_written)) > 1 and reading.differs_by_gpu()
    # Parsing is slow, and is spared if hipify has nothing to give the code.
    may_fail = (
        every_gpu or reading.needs_parsing or renames_anything(hipify, "\n".join(reading.code))
    )
    if may_fail and not parses(as_written, every_gpu):
        return CONVERTED
    doubt = reading.doubt(hipify) if on_gpu else None
    return doubt if doubt and parses(converted, every_gpu) else PORTABLE


def main() -> int:
    split = sys.argv.index("--")
    torch_utils, sources, hipified, *options = sys.argv[1:split]
    command = sys.argv[split + 1 :]
    as_written = [word.replace(f"{hipified}/", f"{sources}/") for word in command]
    plan = json.loads(Path(__file__).with_name("hipify.json").read_bytes())
    is_tried = command[-1].removeprefix(f"{hipified}/") in plan["tried_as_written"]
    verdict = verdict_on(as_written, command, Path(torch_utils)) if is_tried else CONVERTED
    if options:
        Path(options[1]).write_text(verdict, encoding="utf-8")
        return 0
    return subprocess.run(as_written if verdict == PORTABLE else command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
