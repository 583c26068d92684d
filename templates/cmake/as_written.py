"""Keeps hipify from a source that compiles for ROCm as it is written.

    as_written.py TORCH_UTILS SOURCES HIPIFIED -- COMMAND...
    as_written.py TORCH_UTILS SOURCES HIPIFIED --verdict FILE -- COMMAND...

COMMAND compiles a file of HIPIFIED. The first form runs it, from SOURCES if that will do. The
second only writes "portable" or "converted" to FILE.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from hipify_sources import load_hipify, renames_anything

LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)
CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:.*\\\r?\n)*.*", re.MULTILINE)


def attempt(command: list[str]) -> str | None:
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode < 0 or b"Killed" in result.stderr:
        # A lack of memory says nothing about the source.
        sys.exit(137)
    return result.stdout.decode("latin-1") if result.returncode == 0 else None


def for_one_gpu(command: list[str]) -> list[str]:
    """Also without its output."""
    output = command.index("-o")
    others = [word for word in command if word.startswith("--offload-arch=")][1:]
    return [word for word in command[:output] + command[output + 2 :] if word not in others]


def is_plainly_portable(text: str, on_gpu: bool, torch_utils: Path) -> bool:
    """Whether hipify has nothing to give the preprocessed text. This spares parsing it."""
    parts = LINE_MARKER.split(text)[1:]
    has_runtime = not on_gpu
    code, files = [], set()
    for file, lines in zip(parts[::2], parts[1::2], strict=True):
        has_runtime |= file.endswith("hip/hip_runtime.h")
        if not file.startswith(("<", f"{torch_utils.parents[1]}/")):
            if not Path(file).is_file() or (lines.strip() and not has_runtime):
                return False
            code.append(lines)
            files.add(file)
    code += [line for file in files for line in CONDITION.findall(Path(file).read_text("latin-1"))]
    return not renames_anything(load_hipify(torch_utils), "\n".join(code))


def is_portable(command: list[str], torch_utils: Path) -> bool:
    trial = for_one_gpu(command)
    on_gpu = any(word.startswith("--offload-arch=") for word in trial)
    passes = [["--cuda-host-only"], ["--cuda-device-only"]] if on_gpu else [[]]
    quiet = ["-Qunused-arguments"] if on_gpu else []
    plain = True
    for flags in passes:
        text = attempt([*trial, *quiet, *flags, "-E", "-o", "-"])
        if text is None:
            return False
        plain = plain and is_plainly_portable(text, on_gpu, torch_utils)
    return plain or attempt([*trial, *quiet, "-fsyntax-only", "-Wfatal-errors"]) is not None


def main() -> int:
    split = sys.argv.index("--")
    torch_utils, sources, hipified, *options = sys.argv[1:split]
    command = sys.argv[split + 1 :]
    as_written = [word.replace(f"{hipified}/", f"{sources}/") for word in command]
    plan = json.loads(Path(__file__).with_name("hipify.json").read_bytes())
    source = command[-1].removeprefix(f"{hipified}/")
    portable = source in plan["tried_as_written"] and is_portable(as_written, Path(torch_utils))
    if options:
        Path(options[1]).write_text("portable" if portable else "converted")
        return 0
    return subprocess.run(as_written if portable else command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
