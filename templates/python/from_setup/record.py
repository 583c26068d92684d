"""What one run of setup.py has shown."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# The copy of the project that setup.py runs in, and where the stand-ins say that things are.
PROJECT = Path("/work/project")
ORIGINAL = Path("/source")
STAND_INS = Path("/work/stand-ins")
TOOLKIT = STAND_INS / "toolkit"


@dataclass
class Record:
    backend: str
    torch: str
    toolkit: str
    gaps: list[dict[str, str]] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)
    asked_for_gpu: bool = False
    abi_suffix: bool = True
    helpers: dict[str, Any] = field(default_factory=dict)  # Of torch.utils.cpp_extension.

    def gap(self, what: str, remedy: str) -> None:
        """Something that does not carry over."""
        if (entry := {"what": what, "remedy": remedy}) not in self.gaps:
            self.gaps.append(entry)


def is_made_folder_link(path: Path) -> bool:
    """Whether setup.py has linked it to a folder, so that the build will not have it."""
    if not (path.is_relative_to(PROJECT) and path.is_symlink() and path.is_dir()):
        return False
    original = ORIGINAL / path.relative_to(PROJECT)
    return not original.is_symlink() or original.readlink() != path.readlink()


def in_project(path: str | os.PathLike[str]) -> str | None:
    """From the project's root. The project's own links stay as they are named."""
    whole = Path()
    for part in Path(os.path.normpath(Path.cwd() / path)).parts:
        whole = (whole / part).resolve() if is_made_folder_link(whole / part) else whole / part
    return str(whole.relative_to(PROJECT)) if whole.is_relative_to(PROJECT) else None
