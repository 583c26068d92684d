"""Finds the Python whose Torch decides the variant, which an isolated build does not see.

PEP 517 does not tell a back end where its wheel will go, so this asks the process that called it.
`kbuild create-pyproject` also copies this file into projects.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HAS_TORCH = "import importlib.util; print(bool(importlib.util.find_spec('torch')))"
# A pip that was given --python runs itself again as __pip-runner__.py.
PIP = r"(-m|__)?pip[\d.]*(-runner__\.py)?"
BUILD = r"(-m)?build|pyproject-build"
UV_COMMANDS = ("pip", "build", "tool", "run", "sync", "add", "remove", "lock")


class Python(NamedTuple):
    program: str
    environment: dict[str, str]


def _words_in(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).split("\0")[:-1]


def _own_python() -> Python:
    """With the packages that pip's usual isolation hides."""
    environment = dict(os.environ)
    if "pip-build-env-" in environment.get("PYTHONPATH", ""):
        del environment["PYTHONPATH"]
        environment.pop("PYTHONNOUSERSITE", None)
    return Python(sys.executable, environment)


def _value_of(arguments: list[str], *options: str) -> str | None:
    for word, following in zip(arguments, [*arguments[1:], ""]):  # noqa: B905, as this runs on Python 3.9 too
        option, _, value = word.partition("=")
        if option in options:
            return value or following
    return None


def _python_of_uv(process: Path, arguments: list[str], environment: dict[str, str]) -> str:
    folder = (process / "cwd").readlink()

    def ask(*words: str) -> str:
        command = [str((process / "exe").readlink()), *words]
        answer = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        return os.fsdecode(answer.stdout).strip()

    # After `uv run`, the option may be one of the user's program.
    project = _value_of(arguments, "--project") or environment.get("UV_PROJECT")
    start = folder / project if project and (folder / project).is_dir() else folder
    command = next((word for word in arguments if word in UV_COMMANDS), "")
    if command not in ("pip", "build", "tool") and "--active" not in arguments:
        # These install into the project's environment, whichever `uv python find` would name.
        root = start / ask("workspace", "dir", "--project", str(start))
        python = root / (environment.get("UV_PROJECT_ENVIRONMENT") or ".venv") / "bin/python"
        if python.exists():
            return str(python)
    options = [flag for flag in ("--system", "--no-config") if flag in arguments]
    options += ["--no-project"] if command == "pip" else ["--project", str(start)]
    request = _value_of(arguments, "--python", "-p") or environment.get("UV_PYTHON")
    return ask("python", "find", *options, *([request] if request else []))


def _candidates() -> Iterator[Python]:
    """A Torch among the build's requirements comes first, except under pip, which has no way to
    match it with the installed one."""
    process = Path("/proc", str(os.getppid()))
    with suppress(OSError, ValueError):
        program, *arguments = _words_in(process / "cmdline")
        pairs = (entry.partition("=") for entry in _words_in(process / "environ"))
        environment = {name: value for name, _, value in pairs}
        tool = next((Path(word).name for word in arguments if re.match("-m.|[^-]", word)), "")
        is_uv = Path(program).name == "uv"
        is_pip = not is_uv and re.fullmatch(PIP, tool)
        if not is_pip:
            yield _own_python()
        if is_uv:
            program = _python_of_uv(process, arguments, environment)
        elif "/" not in program:
            program = shutil.which(program, path=environment.get("PATH")) or ""
        if program and (is_uv or is_pip or re.fullmatch(BUILD, tool)):
            yield Python(str((process / "cwd").readlink() / program), environment)
    yield _own_python()
    yield Python(sys.executable, dict(os.environ))


def python_with_torch(named: str | None) -> Python:
    """Where none has Torch, it gives one that has not, for the caller's message to name."""
    own = _own_python()
    if named:
        return Python(named, own.environment)
    lacking = own
    for python in _candidates():
        command = [python.program, "-c", HAS_TORCH]
        # The status says nothing where SIGCHLD is ignored.
        answer = subprocess.run(command, env=python.environment, cwd="/", stdout=subprocess.PIPE)
        if b"True" in answer.stdout.splitlines():
            return python
        if python.program != sys.executable:
            lacking = python
    return lacking
