"""The PEP 517 and PEP 660 back end of a kernel project: `build-backend = "kbuild.backend"`."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from . import _installer, _program, _torch_facts
from ._errors import BuildError

__all__ = ["build_editable", "build_sdist", "build_wheel"]

Settings = Mapping[str, str | list[str]]


def _facts_of(python: str | None) -> object:
    script = Path(_torch_facts.__file__).read_text(encoding="utf-8")
    program, environment = _installer.python_with_torch(python)
    asked = subprocess.run([program, "-c", script], env=environment, capture_output=True, text=True)
    # Warnings may come before the answer. The status says nothing where SIGCHLD is ignored.
    answer = asked.stdout.strip().rpartition("\n")[2]
    if asked.returncode != 0 or not answer.startswith("{"):
        reason = asked.stderr.strip().rpartition("\n")[2]
        raise BuildError(
            f"cannot learn which Torch {program} has: {reason}\n"
            "hint: install Torch first, as `uv sync --no-install-project` does in a uv project, "
            "or name an interpreter that has it with -Cpython=PATH"
        )
    return json.loads(answer)


def _build(function: str, folder: str, settings: Settings | None) -> str:
    """Each setting but `python` is an option of `kbuild build`, without its dashes."""
    python, options = None, []
    for key, values in (settings or {}).items():
        for value in [values] if isinstance(values, str) else values:
            if key == "python":
                python = value
            else:
                options.append(f"--{key.lstrip('-')}" + (f"={value}" if value else ""))
    try:
        facts = None if function == "build_sdist" else _facts_of(python)
        request = {"function": function, "torch": facts}
        return Path(
            _program.call(request, [str(Path.cwd()), f"--out={folder}", *options], verbose=True)
        ).name
    except (BuildError, OSError, ValueError) as error:
        # A trace through the installer would only bury the message.
        sys.exit(f"kbuild: {error}")


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    return _build("build_wheel", wheel_directory, config_settings)


def build_editable(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    return _build("build_editable", wheel_directory, config_settings)


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    return _build("build_sdist", sdist_directory, config_settings)


def __getattr__(name: str) -> Callable[..., str]:
    """With these hooks, uv can lock a project before Torch is installed. They exist only where the
    metadata needs no build, since an installer that misses them reads it from the wheel."""
    info = None
    if name in ("prepare_metadata_for_build_wheel", "prepare_metadata_for_build_editable"):
        # The build that then follows reports the error.
        with suppress(BuildError, OSError, ValueError):
            info = _program.call({"function": "static_dist_info"}, [str(Path.cwd())], verbose=False)
    if info is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def prepare_metadata(metadata_directory: str, config_settings: Settings | None = None) -> str:
        folder = Path(metadata_directory, info["folder"])
        folder.mkdir(exist_ok=True)
        for file, text in info["files"].items():
            (folder / file).write_text(text, encoding="utf-8")
        return folder.name

    return prepare_metadata
